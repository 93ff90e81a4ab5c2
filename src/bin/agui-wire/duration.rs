//! Lengths of time in options.

use std::time::Duration;

/// Reads `20ms`, `1.5s`, `5m` and the like. Only zero needs no unit.
pub fn parse(text: &str) -> Result<Duration, &'static str> {
    let expected = "expected a number with a unit, such as 20ms, 15s, 5m, 2h or 1d";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.trim_end().parse().map_err(|_| expected)?;
    let seconds = match unit {
        "" if number == 0.0 => 0.0,
        "us" | "µs" => number / 1e6,
        "ms" => number / 1e3,
        "s" => number,
        "m" | "min" => number * 60.0,
        "h" => number * 3600.0,
        "d" => number * 86_400.0,
        _ => return Err(expected),
    };
    Duration::try_from_secs_f64(seconds).map_err(|_| "the time is negative or too long")
}

/// For an option that cannot be turned off, as others are by 0.
pub fn parse_positive(text: &str) -> Result<Duration, &'static str> {
    let time = Some(parse(text)?).filter(|time| !time.is_zero());
    time.ok_or("this cannot be turned off, so give a time above 0")
}
