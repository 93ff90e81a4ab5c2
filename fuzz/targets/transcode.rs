//! The transcoder gives the bytes, errors and warnings of reading each item and writing it.

#![no_main]

use agui_wire::codec::Format;
use agui_wire_fuzz::laws::assert_transcoding_changes_nothing;
use agui_wire_fuzz::stream::{FORMATS, frame};
use agui_wire_fuzz::{limits_for, piece_lens_for};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (lens, limits) = (piece_lens_for(input), limits_for(input));
    for format in FORMATS {
        assert_transcoding_changes_nothing(format, input, &lens, limits);
    }
    // As a single event too, and twice, since what follows a short string decides how it is read.
    let (line, frame) = ([input, b"\n"].concat(), frame(input));
    for (format, event) in [(Format::Json, line), (Format::Frames, frame)] {
        assert_transcoding_changes_nothing(format, &event.repeat(2), &[usize::MAX], limits);
    }
});
