//! The ways in which a number or a string gets changed on its way through an SDK.

use crate::describe::parse;

pub fn of_number(ours: f64, theirs: f64) -> Option<&'static str> {
    let wrapped = [f64::from(ours as i64 as i32), f64::from(ours as i64 as u32)];
    let clamped = [f64::from(ours as i32), f64::from(ours as u32)];
    let is_large = ours.abs() > f64::from(i32::MAX);
    Some(match () {
        _ if ours == theirs => "zero lost or gained its sign",
        _ if theirs == 0.0 && ours.abs() < 1e-3 => "a small number was rounded to zero",
        _ if ours.to_bits().abs_diff(theirs.to_bits()) <= 2 && theirs != f64::from(ours as f32) => {
            "the number lost its last digit, or was not rounded to the nearest double"
        }
        _ if theirs == f64::from(ours as f32)
            || (ours as f32).to_string().parse() == Ok(theirs) =>
        {
            "the number passed through a 32-bit float"
        }
        _ if theirs == ours.trunc() || theirs == ours as i64 as f64 => {
            "the number passed through an integer"
        }
        _ if is_large && (wrapped.contains(&theirs) || clamped.contains(&theirs)) => {
            "the number was cut to 32 bits"
        }
        _ if theirs == ours * 1000.0
            || theirs != 0.0 && (ours / 1000.0 - theirs).abs() < 1.0 && is_large =>
        {
            "the number was converted between seconds and milliseconds"
        }
        _ if theirs == -ours => "the number lost or gained its sign",
        _ if (theirs - ours).abs() < ours.abs() / 1000.0 => {
            "the number was rounded to fewer digits"
        }
        _ => return None,
    })
}

pub fn of_text(ours: &str, theirs: &str) -> Option<&'static str> {
    let without = |text: &str, is_gone: fn(char) -> bool| text.replace(is_gone, "");
    let gains = |piece: &str| theirs.matches(piece).count() > ours.matches(piece).count();
    // Whether only characters from `first` on have gone, or have become marks for a bad character.
    let loses_from = |first: char| {
        let kept = |text: &str| text.replace(|c| c >= first || c == '?' || c == '\u{fffd}', "");
        ours.contains(|c| c >= first)
            && !theirs.contains(|c| c >= first && c != '\u{fffd}')
            && kept(ours) == kept(theirs)
    };
    let is_cut_to_16_bits =
        (ours.chars().map(|c| u32::from(c) & 0xffff)).eq(theirs.chars().map(u32::from));
    let is_combining = |c| ('\u{300}'..='\u{36f}').contains(&c);
    let is_date = |text: &str| {
        text.get(..5)
            .is_some_and(|year| year.ends_with('-') && year[..4].parse::<u16>().is_ok())
    };
    Some(match theirs {
        _ if ours.strip_prefix('\u{feff}') == Some(theirs) => "a leading U+FEFF is content",
        _ if [ours.trim(), ours.trim_start(), ours.trim_end()].contains(&theirs) => {
            "the string was trimmed"
        }
        _ if ours.split('\0').next() == Some(theirs) => "the string was cut at a NUL",
        _ if is_latin_1(ours, theirs) => "UTF-8 was read as Latin-1",
        _ if loses_from('\u{10000}') || is_cut_to_16_bits => {
            "characters beyond U+FFFF, such as emoji, were lost or replaced"
        }
        _ if ours.contains('\u{fffd}') => "each half of a surrogate pair becomes one U+FFFD",
        _ if loses_from('\u{80}') => "characters that are not ASCII were lost or replaced",
        "null" | "undefined" | "None" | "nil" => "an absent value was turned into text",
        _ if ours.is_empty() => "an empty string was taken for a missing one, and replaced",
        _ if ours.ends_with("==") => "base64 was decoded and written again in another form",
        _ if gains("&lt;") || gains("&amp;") || gains("&quot;") => "the string was escaped as HTML",
        _ if matches!((parse(ours), parse(theirs)), (Ok(one), Ok(other)) if one == other) => {
            "JSON text inside a string was parsed and written again"
        }
        _ if gains("\\") => "the string was escaped twice",
        _ if ours.contains('\\') && theirs.matches('\\').count() < ours.matches('\\').count() => {
            "the string was unescaped twice"
        }
        _ if without(ours, is_line_end) == without(theirs, is_line_end) => "line ends were changed",
        _ if without(ours, char::is_control) == without(theirs, char::is_control) => {
            "control characters were lost"
        }
        _ if without(ours, char::is_whitespace) == without(theirs, char::is_whitespace) => {
            "white space was changed"
        }
        _ if ours.contains(is_combining)
            || theirs.contains(is_combining)
            || ours.contains('\u{212b}') =>
        {
            "the string's Unicode form was normalised"
        }
        _ if is_date(ours) => "the string was parsed as a date and written again",
        _ if ours.contains("://") => "the string was parsed as a URL and written again",
        _ if ours.starts_with('/') && (ours.contains('~') || gains("~")) => {
            "the escapes of a JSON Pointer were changed"
        }
        _ if ours.eq_ignore_ascii_case(theirs) || bare(ours) == bare(theirs) => {
            "the string's case or spelling was changed"
        }
        _ if !theirs.is_empty() && ours.starts_with(theirs) => "the string was cut short",
        _ => return None,
    })
}

/// A name without what tells camelCase, snake_case and kebab-case apart.
pub fn bare(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

/// Whether each byte of `ours` became a character. Windows-1252 differs only from 0x80 to 0x9f.
pub fn is_latin_1(ours: &str, theirs: &str) -> bool {
    let is_alike =
        |(byte, character)| (0x80..0xa0).contains(&byte) || char::from(byte) == character;
    !ours.is_ascii()
        && ours.len() == theirs.chars().count()
        && ours.bytes().zip(theirs.chars()).all(is_alike)
}

fn is_line_end(character: char) -> bool {
    matches!(character, '\r' | '\n' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
