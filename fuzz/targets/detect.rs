//! The program's input detection: gzip, UTF-16, HTTP headers and the format inside them.

#![no_main]

#[allow(dead_code, unused_imports, reason = "the program uses the rest")]
#[path = "../../src/bin/agui-wire/input/detect/mod.rs"]
mod detect;
#[allow(dead_code, reason = "the program uses the rest")]
#[path = "../../src/bin/agui-wire/escape.rs"]
mod escape;
#[allow(dead_code, reason = "the program uses the rest")]
#[path = "../../src/bin/agui-wire/failure.rs"]
mod failure;

use std::io::{Read, Write};
use std::mem::{Discriminant, discriminant};

use agui_wire::codec::Format;
use flate2::Compression;
use flate2::write::GzEncoder;

use self::detect::{Lookahead, Source, detect};
use self::failure::Failure;

/// Where to stop unpacking, since gzip inside gzip can be endless.
const MAX_CONTENT: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let forced = [None, Some(Format::Frames), Some(Format::Sse)].get(input.len() % 8);
    let forced = forced.copied().flatten();
    let whole = unwrap(input, usize::MAX, forced);
    assert_eq!(unwrap(input, 1 + input.len() % 7, forced), whole);

    // One more layer changes nothing, unless it is one too many.
    if input.len().is_multiple_of(5) && whole.is_ok() && !input.starts_with(b"\x1f\x8b") {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(input).unwrap();
        let layers = memchr::memmem::find_iter(input, b"HTTP/").count();
        let wrapped = unwrap(&gzip.finish().unwrap(), 64, forced);
        assert!(wrapped == whole || layers > 2);
    }
});

type Unwrapped = Result<(Format, u64, Vec<u8>), Discriminant<Failure>>;

/// The format, first line and content that are found when the input arrives in pieces.
fn unwrap(input: &[u8], piece_len: usize, forced: Option<Format>) -> Unwrapped {
    let read = || {
        let source = Pieces(std::io::Cursor::new(input.to_vec()), piece_len);
        let mut content = detect(Lookahead::new(source), forced)?;
        let mut bytes = Vec::new();
        while bytes.len() < MAX_CONTENT && !content.bytes.fill()?.is_empty() {
            bytes.extend(content.bytes.available());
            content.bytes.consume(content.bytes.available().len());
        }
        bytes.truncate(MAX_CONTENT);
        Ok((content.format, content.wrappers.lines, bytes))
    };
    read().map_err(|failure: Failure| discriminant(&failure))
}

struct Pieces(std::io::Cursor<Vec<u8>>, usize);

impl Source for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> failure::Result<usize> {
        let len = buffer.len().min(self.1);
        Ok(self.0.read(&mut buffer[..len]).unwrap())
    }
}
