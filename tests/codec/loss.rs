//! What protobuf cannot carry is refused by the standard binding, and wrapped by the exact one.

use agui_wire::codec::{Format, Item, Loss, Reader, Writer};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, Json, Limits, Value, WarningKind, pb};

use crate::support::stream::{field, frame, read, snapshot_json};

/// Sound events that would lose data, and the path of what they would lose.
const UNFIT: [(&str, &str); 5] = [
    (
        r#"{"type":"STATE_SNAPSHOT","snapshot":{"a/b":[0,9007199254740993]}}"#,
        "/snapshot/a~1b/1",
    ),
    (
        r#"{"type":"STEP_STARTED","metadata":{"at":1767225600123456789},"stepName":"s"}"#,
        "/metadata/at",
    ),
    (
        r#"{"type":"STATE_DELTA","delta":[{"op":"remove","path":"/a","value":-9007199254740993}]}"#,
        "/delta/0/value",
    ),
    (
        r#"{"type":"STATE_DELTA","delta":[{"op":"remove","path":"/a","note":1}]}"#,
        "/delta/0/note",
    ),
    (
        r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":{"type":"interrupt","interrupts":[{"id":"i","reason":"r","metadata":{"n":18446744073709551615}}]}}"#,
        "/outcome/interrupts/0/metadata/n",
    ),
];

const UNKNOWN: [(&str, &str); 3] = [
    (r#"{"type":"HOLOGRAM","depth":3}"#, ""),
    (
        r#"{"type":"STEP_STARTED","stepName":"s","mood":"fine"}"#,
        "/mood",
    ),
    (
        r#"{"type":"TEXT_MESSAGE_START","messageId":"m","role":"oracle"}"#,
        "/role",
    ),
];

const LOOK_ALIKE: &str = r#"{"type":"RAW","event":"{\"type\":\"STEP_STARTED\",\"stepName\":\"s\"}","source":"agui-wire.json"}"#;

fn transcode(
    from: Format,
    to: Format,
    loss: Loss,
    input: &[u8],
) -> Result<(Vec<u8>, Diagnostics), Error> {
    let mut reader = Reader::new(from, Limits::default());
    let mut writer = Writer::new(to, Limits::default()).with_loss(loss);
    let mut diagnostics = Diagnostics::new();
    reader.push(input);
    reader.finish();
    reader.transcode(&mut writer, &mut diagnostics)?;
    Ok((writer.take().into(), diagnostics))
}

fn encode(text: &str, to: Format, loss: Loss) -> Result<(Vec<u8>, Diagnostics), Error> {
    transcode(Format::Json, to, loss, format!("{text}\n").as_bytes())
}

#[test]
fn the_standard_binding_refuses_with_the_path_and_the_cure() {
    for (text, path) in UNFIT.into_iter().chain(UNKNOWN) {
        let error = encode(text, Format::Frames, Loss::default()).unwrap_err();
        assert!(
            matches!(error.kind(), ErrorKind::Unrepresentable(_)),
            "{error}"
        );
        assert_eq!((error.path(), error.position().event()), (path, Some(1)));
        assert!(error.hint().unwrap().contains("--lossy"));

        let (_, allowed) = encode(text, Format::Frames, Loss::Allow).unwrap();
        assert_eq!(allowed.warnings()[0].path(), path);
        assert_eq!(allowed.check_lossless().unwrap_err().path(), path);

        let stripped = encode(text, Format::Frames, Loss::StripUnknown);
        let rounds = *error.kind() == ErrorKind::Unrepresentable(WarningKind::RoundedInteger);
        assert_eq!(stripped.is_err(), rounds, "{text}");
    }
}

#[test]
fn an_event_alone_comes_back_whole_or_is_refused() {
    for (text, path) in UNFIT {
        let (event, mut out) = (Event::from_json(text).unwrap(), vec![1]);
        assert_eq!(event.encode_frame(&mut out).unwrap_err().path(), path);
        assert_eq!(out, [1]);
    }
    for text in UNFIT.map(|(text, _)| text).into_iter().chain([LOOK_ALIKE]) {
        let event = Event::from_json(text).unwrap();
        let bytes = event.encode_to_vec();
        assert_eq!(Event::decode(&bytes).unwrap().to_json(), text);
        assert_eq!(
            Event::try_from(pb::Event::from(&event)).unwrap().to_json(),
            text
        );
        let (limits, diagnostics) = (&Limits::default(), &mut Diagnostics::new());
        let item = Item::decode(&bytes, limits, diagnostics).unwrap();
        assert_eq!(item.enforce(limits, diagnostics), Ok(Some(event)));
    }
}

#[test]
fn an_integer_that_a_double_holds_crosses_with_its_digits() {
    for number in [
        "9007199254740992",
        "1152921504606846976",
        "-100000000000000000000",
    ] {
        let text = snapshot_json(number);
        let (frames, said) = encode(&text, Format::Frames, Loss::Refuse).unwrap();
        assert_eq!(said.warnings(), []);
        let (back, _) = transcode(Format::Frames, Format::Json, Loss::Refuse, &frames).unwrap();
        assert_eq!(back, format!("{text}\n").as_bytes());
        assert!(pb::Value::try_from(number.parse::<Value>().unwrap()).is_ok());
    }
    assert!(pb::Value::try_from(Value::from(u64::MAX)).is_err());
}

#[test]
fn exact_frames_give_back_the_json_that_went_in() {
    let others = [
        LOOK_ALIKE,
        r#"{"type":"STEP_STARTED","timestamp":null,"stepName":"s"}"#,
        r#"{"type":"STEP_STARTED","stepName":7}"#,
        r#"{"type":"THINKING_START"}"#,
        r#"{"type":"RUN_ERROR","message":"m","usage":[]}"#,
        r#"{"type":"RUN_STARTED","threadId":"t","runId":"r","input":{"threadId":"t","runId":"r","messages":[]}}"#,
    ];
    for text in UNFIT
        .into_iter()
        .chain(UNKNOWN)
        .map(|(text, _)| text)
        .chain(others)
    {
        let (frames, said) = encode(text, Format::ExactFrames, Loss::Refuse).unwrap();
        assert_eq!(said.warnings(), []);
        let (back, _) =
            transcode(Format::ExactFrames, Format::Json, Loss::Refuse, &frames).unwrap();
        assert_eq!(String::from_utf8(back).unwrap(), format!("{text}\n"));

        let [Item::Event(Event::Raw(wrapper))] = &read(Format::Frames, &frames).items[..] else {
            panic!("{text}");
        };
        assert_eq!(wrapper.source.as_deref(), Some("agui-wire.json"));
        assert_eq!(
            wrapper.event.view().as_str().unwrap().parse(),
            text.parse::<Json>()
        );
    }
}

#[test]
fn exact_frames_are_the_standard_ones_wherever_those_suffice() {
    for text in [
        r#"{"stepName":"s","type":"STEP_STARTED"}"#,
        &snapshot_json(r#"{"b":1,"2":[1.5]}"#),
    ] {
        let frames = |format| encode(text, format, Loss::Refuse).unwrap().0;
        assert_eq!(frames(Format::ExactFrames), frames(Format::Frames));
    }
}

#[test]
fn frames_keep_an_unknown_field_and_text_warns_of_it() {
    let base = field(1, &[0x08, 2]);
    let message = field(3, &[base, field(2, b"m"), field(40, b"signature")].concat());
    for format in [Format::Frames, Format::ExactFrames] {
        let (copy, said) = transcode(format, format, Loss::Refuse, &frame(&message)).unwrap();
        assert_eq!((copy, said.warnings()), (frame(&message), &[][..]));
    }
    let (text, said) =
        transcode(Format::Frames, Format::Json, Loss::Refuse, &frame(&message)).unwrap();
    assert_eq!(
        text,
        b"{\"type\":\"TEXT_MESSAGE_END\",\"messageId\":\"m\"}\n"
    );
    assert!(matches!(
        said.warnings()[0].kind(),
        WarningKind::UnknownField { field: 40, .. }
    ));
    assert_eq!(Event::decode(&message), Ok(Event::text_message_end("m")));
}

#[test]
fn exact_frames_carry_an_event_that_fits_the_limit_only_as_json() {
    let limits = Limits::default().with_max_event_size(1000);
    let text = snapshot_json(&format!("[{}0]", "0,".repeat(200)));
    let (event, diagnostics) = (Event::from_json(&text).unwrap(), &mut Diagnostics::new());
    assert!(
        Writer::new(Format::Frames, limits)
            .write(&event, diagnostics)
            .is_err()
    );
    let mut writer = Writer::new(Format::ExactFrames, limits);
    writer.write(&event, diagnostics).unwrap();
    assert_eq!(
        read(Format::ExactFrames, writer.as_bytes()).items,
        [event.into()]
    );
}

#[test]
fn a_long_integer_that_a_repeated_key_replaces_needs_no_wrapper() {
    let bytes = |value| {
        Event::from_json(&snapshot_json(value))
            .unwrap()
            .encode_to_vec()
    };
    assert_eq!(
        bytes(r#"{"a":18446744073709551615,"a":1}"#),
        bytes(r#"{"a":1}"#)
    );
}
