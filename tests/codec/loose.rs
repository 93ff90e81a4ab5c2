//! What real producers write stays in the tuned lane, and gets the general lane's verdict.

use agui_wire::codec::{Document, Format, Item, Reader, Writer};
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::{Middleware, Next, Pipeline, accept_input};
use agui_wire::schema::{Shape, shapes};
use agui_wire::{Diagnostics, Error, Event, Json, Limits};

use crate::support::cases::encode_cases;
use crate::support::laws::assert_loose_is_open;
use crate::support::stream::snapshot_json;

/// Rewrites each of the protocol's objects as some producer might, by the bits of `dice`.
fn roughen(json: &mut Json, shape: Shape, dice: &mut impl FnMut() -> u64) {
    match (shape, json) {
        (Shape::Union(union), json) => {
            if let Some((_, record)) = union.variant_of(json) {
                roughen(json, Shape::Record(record), dice);
            }
        }
        (Shape::List { item, .. } | Shape::Content(item), Json::Array(array)) => {
            array.iter_mut().for_each(|it| roughen(it, *item, dice));
        }
        (Shape::Record(record), Json::Object(object)) if !record.open => {
            for member in record.members {
                match object.get_mut(member.name) {
                    Some(value) => roughen(value, member.shape, dice),
                    None if dice().is_multiple_of(4) => _ = object.insert(member.name, Json::Null),
                    None => {}
                }
            }
            for key in ["mood", "a/b~", "raw_event", "longRunning"] {
                let values = [
                    "null",
                    "true",
                    r#""\n""#,
                    r#"{"2":[1e3],"1":18446744073709551615}"#,
                ];
                if let Some(value) = values.get(dice() as usize % 24) {
                    object.insert(key, value.parse::<Json>().unwrap());
                }
            }
            let mut members = Vec::from_iter(std::mem::take(object));
            let turn = dice() as usize % (2 * members.len()).max(1);
            let turn = turn.saturating_sub(members.len());
            members.rotate_left(turn);
            object.extend(members);
        }
        _ => {}
    }
}

#[test]
fn a_loose_item_is_treated_as_its_json_would_be() {
    let mut state = 22_u64;
    let mut dice = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        state >> 33
    };
    let (mut tried, mut loose) = (0, 0);
    for case in encode_cases().iter().filter(|case| case.json.len() < 4000) {
        for _ in 0..3 {
            let mut json =
                Json::parse(&case.json, &Limits::default(), &mut Diagnostics::new()).unwrap();
            roughen(&mut json, Shape::Union(&shapes::EVENT), &mut dice);
            tried += 1;
            loose += usize::from(assert_loose_is_open(&json.to_string(), &Limits::default()));
        }
    }
    assert!(loose > tried / 2, "{loose} of {tried}");
}

#[test]
fn only_the_last_value_of_a_repeated_key_counts() {
    let values = ["null", "7"];
    for key in ["timestamp", "mood"] {
        for (first, second) in values
            .into_iter()
            .flat_map(|one| values.map(|other| (one, other)))
        {
            let text = format!(
                r#"{{"type":"STEP_STARTED","{key}":{first},"stepName":"s","{key}":{second}}}"#
            );
            assert!(!assert_loose_is_open(&text, &Limits::default()), "{text}");
        }
    }
    let text = r#"{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"a","role":"user","content":"","name":null}],"messages":[]}"#;
    assert!(!assert_loose_is_open(text, &Limits::default()));
}

#[test]
fn a_retired_delta_is_translated_in_the_tuned_lane() {
    for (members, is_loose) in [
        (r#""delta":"a""#, true),
        (r#""timestamp":null,"rawEvent":null,"delta":"a""#, true),
        (r#""timestamp":7,"delta":"a","subagentRunId":"s""#, true),
        (r#""delta":"a","name":null"#, false),
        (r#""delta":"a","messageId":"m""#, false),
        (r#""delta":null"#, false),
    ] {
        let text = format!(r#"{{"type":"THINKING_TEXT_MESSAGE_CONTENT",{members}}}"#);
        assert_eq!(
            assert_loose_is_open(&text, &Limits::default()),
            is_loose,
            "{text}"
        );
    }
}

#[test]
fn the_recorded_traces_stay_in_the_tuned_lane() {
    let mut traces = 0;
    for entry in std::fs::read_dir("corpus/traces").unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|it| it == "sse") {
            let mut reader = Reader::new(Format::Sse, Limits::default());
            reader.push(&std::fs::read(&path).unwrap()[..]);
            while let Some(item) = reader.read(&mut Diagnostics::new()).unwrap() {
                // The retired events around a thought come once for all its deltas.
                let is_rare = |json: &Json| {
                    let event_type = json.get("type").and_then(Json::as_str).unwrap();
                    event_type.starts_with("THINKING") && !event_type.ends_with("CONTENT")
                };
                assert!(
                    !matches!(&item, Item::Open(json) if !is_rare(json)),
                    "{item:?}"
                );
            }
            traces += 1;
        }
    }
    assert!(traces >= 7);
}

#[test]
fn middleware_sees_unknown_members_whole() {
    struct Mood;
    impl Middleware for Mood {
        fn process(
            &mut self,
            item: Item<'_>,
            _: &mut Diagnostics,
            _: &mut Next<'_>,
        ) -> Result<(), Error> {
            let Item::Open(json) = item else {
                panic!("{item:?}")
            };
            Err(Error::refused(json))
        }
    }
    let (mut reader, said) = (
        Reader::new(Format::Json, Limits::default()),
        &mut Diagnostics::new(),
    );
    reader.push(
        &b"{\"type\":\"STEP_STARTED\",\"rawEvent\":null,\"stepName\":\"s\",\"mood\":[1]}\n"[..],
    );
    let mut pipeline = Pipeline::new(Limits::default())
        .with_repairs()
        .with_middleware(Mood);
    let seen = pipeline.push(reader.read(said).unwrap().unwrap(), said, |_, _| Ok(()));
    assert!(
        seen.unwrap_err()
            .to_string()
            .ends_with(r#"{"type":"STEP_STARTED","stepName":"s","mood":[1]}"#)
    );
}

#[test]
fn a_request_may_have_a_null_in_any_optional_member() {
    let message =
        |id| format!(r#"{{"id":"{id}","role":"user","content":"c","name":null,"mood":1}}"#);
    let body = format!(
        r#"{{"threadId":"t","runId":"r","parentRunId":null,"messages":[{},{}],"tools":null}}"#,
        message(1),
        message(2)
    );
    let expected = r#"{"threadId":"t","runId":"r","messages":[{"id":"1","role":"user","content":"c"},{"id":"2","role":"user","content":"c"}]}"#;
    // An escape in a key sends the request through the general lane.
    for body in [body.replace("threadId", "thread\\u0049d"), body] {
        let said = &mut Diagnostics::new();
        let input = accept_input(body.as_bytes(), &Limits::default(), said);
        assert_eq!(input, RunAgentInput::from_json(expected));
        let mut warned = Vec::from_iter(said.warnings().iter().map(|it| (it.path(), it.count())));
        warned.sort();
        assert_eq!(
            warned,
            [
                ("/messages/0/mood", 2),
                ("/messages/0/name", 2),
                ("/parentRunId", 1),
                ("/tools", 1)
            ]
        );
    }
}

#[test]
fn keys_out_of_order_are_sorted_in_the_tuned_lane() {
    let long = "x".repeat(200);
    let text = snapshot_json(&format!(
        r#"[{{"b":1,"9":{{"3":"{long}","1":2}},"b":3,"4":[]}}]"#
    ));
    let mut reader = Reader::new(Format::Json, Limits::default());
    reader.push(format!("{text}\n").as_bytes());
    let Some(Item::Event(event)) = reader.read(&mut Diagnostics::new()).unwrap() else {
        panic!("declined");
    };
    let expected = snapshot_json(&format!(r#"[{{"4":[],"9":{{"1":2,"3":"{long}"}},"b":3}}]"#));
    assert_eq!(event.to_json(), expected);
    assert_eq!(Ok(event), Event::from_json(&expected));
}

#[test]
fn from_text_to_text_a_number_stays_as_it_was_written() {
    for number in [
        "1.000000000000000001",
        "1.0",
        "1E2",
        "-0",
        "0.10",
        "1e-400",
        "12345678901234567890123",
    ] {
        for text in [
            snapshot_json(number),
            format!(r#"{{"type":"NEWER","n":[{number}]}}"#),
        ] {
            let (mut reader, mut writer) = (
                Reader::new(Format::Json, Limits::default()),
                Writer::new(Format::Json, Limits::default()),
            );
            reader.push(format!("{text}\n").as_bytes());
            reader
                .transcode(&mut writer, &mut Diagnostics::new())
                .unwrap();
            assert_eq!(writer.take(), format!("{text}\n"));
        }
    }
}
