//! A stream of frames, in pieces.

#![no_main]

use agui_wire::codec::Format;
use agui_wire_fuzz::check_stream;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check_stream(Format::Frames, input));
