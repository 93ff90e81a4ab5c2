//! Reads the value of a header that is a list, such as media types and content codings.

/// The registered codings that change a body. Like a browser, we ignore any other name, since
/// servers send `none` or `utf-8` to mean that there is no coding.
const CODINGS: [&str; 12] = [
    "aes128gcm",
    "br",
    "compress",
    "dcb",
    "dcz",
    "deflate",
    "exi",
    "gzip",
    "pack200-gzip",
    "x-compress",
    "x-gzip",
    "zstd",
];

/// One element of a header, such as `text/html; q=0.5`.
#[derive(Clone, Copy, Debug)]
pub struct Element<'h>(pub &'h [u8]);

impl<'h> Element<'h> {
    /// What stands before the parameters, in lower case.
    pub fn name(self) -> String {
        let name = split(self.0, b';').next().unwrap_or_default();
        String::from_utf8_lossy(name).to_ascii_lowercase()
    }

    /// The value of a parameter, without its quotes.
    pub fn parameter(self, wanted: &str) -> Option<&'h str> {
        split(self.0, b';').skip(1).find_map(|parameter| {
            let (name, value) = str::from_utf8(parameter).ok()?.split_once('=')?;
            let is_wanted = name.trim_end().eq_ignore_ascii_case(wanted);
            is_wanted.then(|| value.trim_start().trim_matches('"'))
        })
    }
}

/// The name of an element of `Content-Encoding`, if it changes the body.
pub fn coding(element: Element<'_>) -> Option<String> {
    Some(element.name()).filter(|name| CODINGS.contains(&name.as_str()))
}

/// The elements on one line.
pub fn elements_of(line: &[u8]) -> impl Iterator<Item = Element<'_>> {
    split(line, b',').filter(|it| !it.is_empty()).map(Element)
}

/// Whether a list such as `Accept` admits something. `names` go from specific to general, and the
/// first that the list has decides. A weight that cannot be read admits nothing.
pub fn admits<'h>(list: impl Iterator<Item = Element<'h>>, names: &[&str]) -> bool {
    let verdicts = list.filter_map(|element| {
        let name = element.name();
        let rank = names.iter().position(|candidate| *candidate == name)?;
        let is_positive = |weight: &str| weight.parse().is_ok_and(|q: f64| q > 0.0);
        Some((rank, element.parameter("q").is_none_or(is_positive)))
    });
    verdicts.min().is_some_and(|(_, admitted)| admitted)
}

/// Splits at each `separator` outside a quoted string.
fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut quoted, mut escaped) = (false, false);
    let is_separator = move |&byte: &u8| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            _ => return byte == separator && !quoted,
        }
        false
    };
    text.split(is_separator).map(<[u8]>::trim_ascii)
}
