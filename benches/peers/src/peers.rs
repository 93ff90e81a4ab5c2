//! The other codecs, each in its fastest ordinary use that reads or writes a whole event.

use buffa::{Message, MessageView, SizeCache, ViewEncode};

use crate::kit::{Case, Operation, check, frame, json_line, reading, stock, writing, written};
use generated::ag_ui::{Event, EventView};

#[allow(unused, clippy::all)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/buffa/mod.rs"));
}

pub const BUFFA: &str = "buffa";
pub const BUFFA_VIEWS: &str = "buffa views";
pub const AG_UI: &str = "ag-ui crate (JSON)";
pub const SONIC: &str = "sonic-rs (JSON)";

pub const CASES: &[Case] = &[
    Operation::Encode.by(BUFFA, |input| {
        let mut sizes = SizeCache::new();
        writing(
            input
                .messages()
                .into_iter()
                .map(|message| Event::decode_from_slice(message).unwrap())
                .collect(),
            move |event, out| frame(out, |out| event.encode_with_cache(&mut sizes, out)),
            |out| stock::check_frames(input, out),
        )
    }),
    Operation::Encode.by(BUFFA_VIEWS, |input| {
        let mut sizes = SizeCache::new();
        writing(
            input.messages().into_iter().map(view).collect(),
            move |event, out| frame(out, |out| event.encode_with_cache(&mut sizes, out)),
            |out| stock::check_frames(input, out),
        )
    }),
    Operation::Decode.by(BUFFA_VIEWS, |input| {
        reading(input.messages(), view, |events| {
            let frames = written(&events, |event, out| frame(out, |out| event.encode(out)));
            stock::check_frames(input, &frames);
        })
    }),
    Operation::Encode.by(AG_UI, |input| {
        let events = input.lines().into_iter().map(ag_ui_event).collect();
        writing(events, json_line, |out| check::json(input, out))
    }),
    Operation::Decode.by(AG_UI, |input| {
        reading(input.lines(), ag_ui_event, |events| {
            check::json(input, &written(&events, json_line))
        })
    }),
    // Parsing alone, to its arena-backed tree: it knows nothing of events.
    Operation::Decode.by(SONIC, |input| {
        reading(
            input.lines(),
            |line| sonic_rs::from_slice::<sonic_rs::Value>(line).unwrap(),
            |values| check::json(input, &written(&values, json_line)),
        )
    }),
    #[cfg(feature = "upb")]
    upb::ENCODE,
    #[cfg(feature = "upb")]
    upb::DECODE,
];

/// Google's `protobuf` crate. It cannot append to a buffer, so each message is also copied once.
#[cfg(feature = "upb")]
mod upb {
    use protobuf::{Parse, Serialize};

    use crate::kit::{Case, Operation, frame, reading, stock, writing, written};
    use generated::Event;

    #[allow(unused, clippy::all)]
    mod generated {
        include!(concat!(env!("OUT_DIR"), "/protobuf_generated/generated.rs"));
    }

    const NAME: &str = "protobuf 4 (upb)";

    pub const ENCODE: Case = Operation::Encode.by(NAME, |input| {
        let events = input.messages().into_iter().map(decode).collect();
        writing(events, encode, |out| stock::check_frames(input, out))
    });

    pub const DECODE: Case = Operation::Decode.by(NAME, |input| {
        reading(input.messages(), decode, |events| {
            stock::check_frames(input, &written(&events, encode))
        })
    });

    fn encode(event: &Event, out: &mut Vec<u8>) {
        frame(out, |out| {
            out.extend_from_slice(&event.serialize().unwrap())
        });
    }

    fn decode(message: &[u8]) -> Event {
        Event::parse(message).unwrap()
    }
}

fn view(message: &[u8]) -> EventView<'_> {
    EventView::decode_view(message).unwrap()
}

fn ag_ui_event(line: &[u8]) -> ag_ui::Event {
    serde_json::from_slice(line).unwrap()
}
