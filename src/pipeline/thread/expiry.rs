//! Reads an interrupt's `expiresAt`.

use std::time::{Duration, SystemTime};

/// A time that is not ISO 8601 never expires. One with no offset is taken as UTC.
pub(super) fn has_expired(expires_at: &str, now: SystemTime) -> bool {
    let now = now
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or(Duration::ZERO);
    parse(expires_at).is_some_and(|time| time <= (now.as_secs() as i64, now.subsec_nanos()))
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
    // With years that start in March, the leap day comes last.
    let (year, month) = if month > 2 {
        (year, month - 3)
    } else {
        (year - 1, month + 9)
    };
    let leap_days = year / 4 - year / 100 + year / 400;
    Some(year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469)
}

fn number(digits: &str, width: usize, max: i64) -> Option<i64> {
    let is_sound = digits.len() == width && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits
        .parse()
        .ok()
        .filter(|&number| is_sound && number <= max)
}
