//! The response headers that `curl -i` puts before a body.

use super::source::Lookahead;
use crate::escape::excerpt;
use crate::failure::{Failure, Result};

pub const MAGIC: &[u8] = b"HTTP/";

/// How much of a header line is kept; the rest is skipped.
const LINE_KEPT: usize = 1024;

/// What the last block of headers says.
#[derive(Default)]
pub struct Head {
    /// The lines of all blocks, blank ones included.
    pub lines: u64,
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
    pub chunked: bool,
    location: Option<String>,
    status: String,
}

impl Head {
    /// Consumes the headers, and fails unless they end in a successful response.
    ///
    /// `100 Continue`, proxies, redirects and retries each add a block before the one that counts.
    pub fn read(bytes: &mut Lookahead) -> Result<Self> {
        let mut head = Self::read_block(bytes, 0)?;
        while bytes.starts_with(MAGIC)? {
            head = Self::read_block(bytes, head.lines)?;
        }
        match head.status.as_bytes() {
            [b'2', ..] => Ok(head),
            _ => Err(head.refusal(bytes.available())),
        }
    }

    fn read_block(bytes: &mut Lookahead, lines: u64) -> Result<Self> {
        let status_line = read_line(bytes)?;
        let status = status_line
            .split_once(' ')
            .map_or("", |(_, status)| status.trim());
        if status.bytes().take_while(u8::is_ascii_digit).count() != 3 {
            return Err(Failure::rejected(format_args!(
                "line {}: {} is not an HTTP status line",
                lines + 1,
                excerpt(status_line.as_bytes())
            )));
        }

        let mut head = Self {
            lines: lines + 1,
            status: status.into(),
            ..Self::default()
        };
        loop {
            let line = read_line(bytes)?;
            head.lines += 1;
            if line.is_empty() {
                return Ok(head);
            }
            head.add_header(&line)?;
        }
    }

    fn add_header(&mut self, line: &str) -> Result {
        let (name, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.trim();
        // Taking events for headers would lose them in silence.
        if name.starts_with(['{', '[', '\0']) || (name == "data" && value.starts_with('{')) {
            return Err(Failure::rejected(format_args!(
                "line {}: the body starts without the blank line that ends the HTTP headers",
                self.lines
            )));
        }
        match name.to_ascii_lowercase().as_str() {
            "content-type" => self.content_type = Some(value.into()),
            "content-encoding" => self.content_encoding = Some(value.to_ascii_lowercase()),
            "location" => self.location = Some(value.into()),
            "transfer-encoding" => self.chunked = value.to_ascii_lowercase().contains("chunked"),
            _ => {}
        }
        Ok(())
    }

    fn refusal(&self, body: &[u8]) -> Failure {
        let detail = match &self.location {
            Some(location) if self.status.starts_with('3') => {
                format!("; it redirects to {location}, so request that address or use `curl -L`")
            }
            _ if body.trim_ascii_start().starts_with(b"<") => "; its body is an HTML page".into(),
            _ if body.trim_ascii().is_empty() || body.starts_with(super::gzip::MAGIC) => {
                String::new()
            }
            _ => format!("; its body is {}", excerpt(body)),
        };
        Failure::rejected(format_args!(
            "the input is an HTTP response with status {}, not a stream of events{detail}",
            self.status
        ))
    }
}

fn read_line(bytes: &mut Lookahead) -> Result<String> {
    let mut line = Vec::new();
    loop {
        let available = bytes.fill()?;
        if available.is_empty() {
            return Err(Failure::rejected(
                "the input ends inside HTTP headers, before any body",
            ));
        }
        let newline = memchr::memchr(b'\n', available);
        let length = newline.map_or(available.len(), |index| index + 1);
        line.extend_from_slice(&available[..length.min(LINE_KEPT - line.len())]);
        bytes.consume(length);
        if newline.is_some() {
            return Ok(String::from_utf8_lossy(line.trim_ascii()).into_owned());
        }
    }
}
