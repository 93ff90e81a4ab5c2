//! SSE in pieces, and against the events that sse-core finds in it.

#![no_main]

use agui_wire::codec::Format;
use agui_wire_fuzz::check_stream;
use agui_wire_fuzz::stream::read;
use sse_core::{SseDecoder, SseEvent};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check_stream(Format::Sse, input);
    // We refuse text that is not UTF-8, and skip the byte-order marks of files that were joined.
    let is_comparable = |text: &str| text.rfind('\u{feff}').is_none_or(|at| at == 0);
    if str::from_utf8(input).is_ok_and(is_comparable) {
        let input = [input, b"\n\n\n"].concat();
        let [ours, theirs] = [&input, &plainly(&input)].map(|sse| {
            let transcript = read(Format::Sse, sse);
            let error = transcript.error.map(|error| error.position().event());
            (transcript.items, error)
        });
        assert_eq!(ours, theirs);
    }
});

/// The data of each event, with no comments, other fields or unusual line ends.
fn plainly(mut sse: &[u8]) -> Vec<u8> {
    let (mut decoder, mut plain) = (SseDecoder::new(), String::new());
    while let Some(event) = decoder.next(&mut sse) {
        if let SseEvent::Message(message) = event.unwrap() {
            plain += &format!("data: {}\n\n", message.data.replace('\n', "\ndata: "));
        }
    }
    plain.into()
}
