//! Keeps the user's credentials out of the results, since a server may repeat them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;

use super::args::Args;
use crate::request::split_header;

/// A shorter value is no secret, and may well be an ordinary word.
const SHORTEST_SECRET: usize = 6;

/// This many characters of a secret in a row are there by no chance.
const SHORTEST_PIECE: usize = 12;

/// The same, for the start of a secret at the end of an excerpt.
const SHORTEST_START: usize = 4;

pub struct Secrets(Vec<Vec<char>>);

impl Secrets {
    /// The values in `-H` and in the URL's query. A URL with a user or a password is refused.
    pub fn of(args: &Args) -> Self {
        let headers = args.headers.iter().filter_map(|it| split_header(it).ok());
        let mut texts: Vec<String> = headers.map(|(_, value)| value.into()).collect();
        let url = args.url.as_deref().unwrap_or_default();
        let query = url.split_once('?').unwrap_or_default().1.split('&');
        texts.extend(query.filter(|it| !is_setting(it)).map(String::from));

        // A server may repeat a value after it has decoded it.
        let decoded = texts.iter().map(|text| {
            let basic = text
                .strip_prefix("Basic ")
                .and_then(|it| BASE64.decode(it).ok());
            String::from_utf8_lossy(&basic.unwrap_or_else(|| percent_decode_str(text).collect()))
                .into_owned()
        });
        let decoded: Vec<_> = decoded.collect();
        let values = texts.iter().chain(&decoded).flat_map(|text| values(text));
        let secrets = values.filter(|it| it.len() >= SHORTEST_SECRET && !is_media_type(it));
        Self(secrets.map(|it| it.chars().collect()).collect())
    }

    pub fn hide(&self, text: &str) -> String {
        let text: Vec<_> = text.chars().collect();
        let (mut shown, mut hidden_until) = (String::new(), 0);
        for (at, character) in text.iter().enumerate() {
            let lengths = self.0.iter().filter_map(|it| revealed(it, &text[at..]));
            match (lengths.max(), at < hidden_until) {
                (Some(length), is_hidden) => {
                    shown += if is_hidden { "" } else { "[hidden]" };
                    hidden_until = hidden_until.max(at + length);
                }
                (None, true) => {}
                (None, false) => shown.push(*character),
            }
        }
        shown
    }
}

/// How many characters at the start of `text` give some of `secret` away.
fn revealed(secret: &[char], text: &[char]) -> Option<usize> {
    let common = secret.iter().zip(text).take_while(|(a, b)| a == b).count();
    if common == secret.len() || (common >= SHORTEST_START && text.get(common) == Some(&'…')) {
        return Some(common);
    }
    let piece = text.get(..SHORTEST_PIECE)?;
    (secret.windows(SHORTEST_PIECE).any(|it| it == piece)).then_some(SHORTEST_PIECE)
}

/// The parts of `Bearer a` or `name=a; other="b"`, without the scheme and the names.
fn values(text: &str) -> impl Iterator<Item = &str> {
    let is_name =
        |it: &str| it.len() <= 20 && it.chars().all(|c| c.is_alphabetic() || "-_".contains(c));
    text.split([';', ',', '&']).flat_map(move |item| {
        // The padding of base64 does not make a name of what comes before it.
        let value = match item.trim().trim_end_matches('=').split_once([' ', '=']) {
            Some((name, value)) if is_name(name) => value,
            _ => item,
        };
        value.split([' ', '=', ':', '"']).chain([value.trim()])
    })
}

/// Whether a part of a query is like `mode=stream`: a plain word, under a name that is no credential's.
fn is_setting(parameter: &str) -> bool {
    const CREDENTIALS: [&str; 7] = ["auth", "code", "key", "pass", "secret", "sig", "token"];
    parameter.split_once('=').is_some_and(|(name, value)| {
        let is_word =
            value.len() < SHORTEST_PIECE && value.chars().all(|it| it.is_ascii_lowercase());
        is_word
            && !CREDENTIALS
                .iter()
                .any(|it| name.to_lowercase().contains(it))
    })
}

fn is_media_type(value: &str) -> bool {
    value.starts_with("application/") || value.starts_with("text/")
}
