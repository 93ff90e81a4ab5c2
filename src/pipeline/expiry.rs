//! Reads and writes an interrupt's `expiresAt`.
//!
//! A date library would be the bare crate's largest dependency, and a form that it refused would
//! never expire.

use std::time::{Duration, SystemTime};

/// A time that is not ISO 8601 never expires. One with no offset is taken as UTC.
pub(crate) fn has_expired(expires_at: &str, now: SystemTime) -> bool {
    let now = now
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or(Duration::ZERO);
    parse(expires_at).is_some_and(|time| time <= (now.as_secs() as i64, now.subsec_nanos()))
}

/// In UTC, to the millisecond. A time outside the years 1970 to 9999 becomes the nearest inside.
pub(crate) fn format(time: SystemTime) -> String {
    const LAST: Duration = Duration::from_secs(253_402_300_799);
    let time = time.duration_since(SystemTime::UNIX_EPOCH);
    let time = time.unwrap_or(Duration::ZERO).min(LAST);
    let (day, second) = ((time.as_secs() / 86_400) as i64, time.as_secs() % 86_400);
    let has_begun = |year, month| days_to(year, month, 1) <= day;
    let year = (1970..=1970 + day / 365).rfind(|&year| has_begun(year, 1));
    let year = year.unwrap_or(1970);
    let month = (1..=12).rfind(|&month| has_begun(year, month)).unwrap_or(1);
    let day = day - days_to(year, month, 1) + 1;
    let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
    let millisecond = time.subsec_millis();
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{millisecond:03}Z")
}

/// Seconds since 1970, and nanoseconds.
fn parse(text: &str) -> Option<(i64, u32)> {
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00:00"));
    let (time, zone) = time.split_at(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()));
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let nanoseconds = number(format!("{fraction:0<9}").get(..9)?, 9, 999_999_999)?;
    let offset = match zone.split_at_checked(1) {
        None | Some(("Z" | "z", "")) => 0,
        Some(("+", offset)) => seconds(offset)?,
        Some(("-", offset)) => -seconds(offset)?,
        Some(_) => return None,
    };
    Some((
        days(date)? * 86_400 + seconds(time)? - offset,
        nanoseconds as u32,
    ))
}

/// Of `hh`, `hh:mm` or `hh:mm:ss`, with or without the colons.
fn seconds(time: &str) -> Option<i64> {
    let digits = time.replace(':', "");
    let digits = format!("{digits:0<6}");
    let hours = number(digits.get(..2)?, 2, 24).filter(|_| !time.is_empty())?;
    Some(hours * 3600 + number(digits.get(2..4)?, 2, 59)? * 60 + number(digits.get(4..)?, 2, 60)?)
}

/// Since 1970, of `YYYY-MM-DD`.
fn days(date: &str) -> Option<i64> {
    let mut fields = date.splitn(3, '-');
    let year = number(fields.next()?, 4, 9999)?;
    let month = number(fields.next()?, 2, 12).filter(|&month| month > 0)?;
    let day = number(fields.next()?, 2, 31).filter(|&day| day > 0)?;
    Some(days_to(year, month, day))
}

fn days_to(year: i64, month: i64, day: i64) -> i64 {
    // With years that start in March, the leap day comes last.
    let (year, month) = if month > 2 {
        (year, month - 3)
    } else {
        (year - 1, month + 9)
    };
    let leap_days = year / 4 - year / 100 + year / 400;
    year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469
}

fn number(digits: &str, width: usize, max: i64) -> Option<i64> {
    let is_sound = digits.len() == width && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits
        .parse()
        .ok()
        .filter(|&number| is_sound && number <= max)
}
