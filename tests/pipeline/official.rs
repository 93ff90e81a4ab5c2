//! The AG-UI project's conformance streams, and faults that people have reported.

use std::fs;

use agui_wire::codec::{Format, Item, Writer};
use agui_wire::pipeline::{Downgrade, Pipeline, Thread, accept_input, prepare_input};
use agui_wire::{Diagnostics, Event, Limits};
use serde_json::{Value, json};

use crate::script::{Consumed, consume_bytes, new_thread, sse};
use crate::support::cases::{load, path, read};
use crate::support::stream;

/// The cause that we name, for each piece of the official client's wording that is not ours too.
const CAUSES: [(&str, &str); 16] = [
    ("does not match the open stream's role", "`role` differs"),
    (
        "No active text message",
        "the message `orphan-content-m1` is not open",
    ),
    (
        "No active reasoning message",
        "`m-reasoning-discipline-1` is not open",
    ),
    ("already finished", "the run has already ended"),
    ("must have a messageId", "must have `messageId`"),
    ("must have a toolCallName", "must have `toolCallName`"),
    ("First event must be", "must begin with RUN_STARTED"),
    ("while a run is still active", "is still open"),
    (
        "text messages are still active",
        "cannot finish while the message",
    ),
    ("reasoning\\\"", "expected `reasoning`"),
    ("that was not started", "is not open"),
    ("received array", "expected an object"),
    ("DROPS non-text parts", "dropped a non-text part"),
    ("dropping SUBAGENT_STARTED", "dropped SUBAGENT_STARTED"),
    ("Failed to apply state patch", "skipped the whole patch"),
    ("cannot interpret", "cannot interpret the version"),
];

#[test]
#[ignore = "needs ../shared"]
fn official_streams_pass_as_sse_and_as_frames() {
    let (mut cases, mut as_frames) = (0, 0);
    for file in fs::read_dir(path("../shared/official/streams")).unwrap() {
        let mut case: Value =
            serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        // These two pin a gap in the official client, where we follow the specification.
        match case["name"].as_str().unwrap() {
            "truncated-run-reported-as-completed" => case["expect"]["outcome"] = json!("truncated"),
            "unknown-enum-value-role-fatal" => {
                case["expect"] = json!({"outcome": "completed", "warnings": ["/role"]})
            }
            _ => {}
        }
        let text = sse(case["stream"].as_array().unwrap());
        assert_case(&case, Format::Sse, &text);
        cases += 1;
        if let Some(frames) = frames(Format::Sse, &text) {
            assert_case(&case, Format::Frames, &frames);
            as_frames += 1;
        }
    }
    assert!(
        cases >= 57 && as_frames >= 48,
        "{cases} cases, {as_frames} as frames"
    );
}

#[test]
#[ignore = "needs ../shared"]
fn reported_faults_get_their_verdicts() {
    for case in load::<Value>("../shared/reports/expected.jsonl") {
        let file = case["file"].as_str().unwrap();
        let format = if file.ends_with(".sse") {
            Format::Sse
        } else {
            Format::Json
        };
        let consumed = consume_bytes(
            Pipeline::default(),
            new_thread(),
            format,
            &read(&format!("../shared/reports/{file}")),
        );
        let verdict = match (&consumed.verdict, &consumed.warnings[..]) {
            (Ok(_), []) => "accept",
            (Ok(_), _) => "accept-with-warning",
            (Err(_), _) => "reject",
        };
        if file == "big-integer-in-state.jsonl" {
            // The expected warning is of rounding. The pipeline keeps every digit, and `check` warns.
            assert_eq!(
                (verdict, &consumed.state()["ticket"]),
                ("accept", &json!(9_007_199_254_740_993_u64))
            );
        } else {
            assert_eq!(verdict, case["verdict"], "{file}");
        }
        match &consumed.verdict {
            Err(error) => assert!(
                error
                    .to_string()
                    .contains(case["must_mention"].as_str().unwrap()),
                "{file}: {error}"
            ),
            Ok(_) => {
                let messages = consumed.messages();
                let assistant = messages
                    .as_array()
                    .unwrap()
                    .iter()
                    .filter(|it| it["role"] == "assistant");
                let text: String = assistant.filter_map(|it| it["content"].as_str()).collect();
                assert_eq!(text, case["text"], "{file}");
            }
        }
    }
}

/// The same stream as frames, if protobuf can express every event as it is.
fn frames(format: Format, text: &[u8]) -> Option<Vec<u8>> {
    let (limits, mut diagnostics) = (Limits::default(), Diagnostics::new());
    let mut writer = Writer::new(Format::Frames, limits);
    for item in stream::read(format, text).items {
        let event = Item::enforce(item, &limits, &mut diagnostics).ok()??;
        writer.write(&event, &mut diagnostics).unwrap();
    }
    diagnostics
        .warnings()
        .is_empty()
        .then(|| writer.take().into())
}

fn assert_case(case: &Value, format: Format, stream: &[u8]) {
    let (name, limits) = (format!("{} as {format:?}", case["name"]), Limits::default());
    let mut body = json!({"threadId": "t", "runId": "r", "messages": []});
    body.as_object_mut()
        .unwrap()
        .extend(case["input"].as_object().cloned().unwrap_or_default());
    let mut request = accept_input(
        body.to_string().as_bytes(),
        &limits,
        &mut Diagnostics::new(),
    )
    .unwrap();
    let thread = Thread::from_input(&request, limits).unwrap();

    let peer = case["client"]["maxProtocolVersion"]
        .as_str()
        .map(|it| Downgrade::to(it).unwrap());
    let mut sending = Diagnostics::new();
    prepare_input(&mut request, peer.as_ref(), &mut sending);
    let pipeline = peer
        .into_iter()
        .fold(Pipeline::default(), Pipeline::with_middleware);
    let mut consumed = consume_bytes(pipeline, thread, format, stream);
    consumed.warnings.extend_from_slice(sending.warnings());

    for (key, expected) in case["expect"].as_object().unwrap() {
        assert!(
            meets(&consumed, &json!(request), key, expected),
            "{name}: {key}: {expected}\n{consumed:#?}"
        );
    }
}

fn meets(consumed: &Consumed, request: &Value, key: &str, expected: &Value) -> bool {
    let events = json!(consumed.events);
    let types = Vec::from_iter(consumed.events.iter().map(Event::tag));
    let mut each = expected
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    match key {
        "outcome" => match &consumed.verdict {
            Ok(_) => expected == "completed",
            Err(error) if error.is_truncated() => expected == "truncated",
            Err(_) => expected == "failed",
        },
        "errorContains" => {
            (consumed.verdict.as_ref()).is_err_and(|error| names(error, expected.as_str().unwrap()))
        }
        "warnings" => each.all(|words| {
            consumed
                .warnings
                .iter()
                .any(|warning| names(warning, words))
        }),
        "noWarnings" => expected == consumed.warnings.is_empty(),
        "runError" => consumed
            .events
            .iter()
            .any(|event| matches!(event, Event::RunError(it) if expected == &*it.message)),
        "messageCount" => expected == consumed.thread.messages().len(),
        "messages" => is_subset(expected, &consumed.messages()),
        "state" => is_subset(expected, &consumed.state()),
        "request" => is_subset(expected, request),
        "requestAbsentPaths" => each.all(|path| at(request, path).is_none()),
        "eventTypes" => *expected == json!(types),
        "eventTypesAbsent" => each.all(|kind| !types.contains(&kind)),
        "eventPaths" => expected
            .as_object()
            .unwrap()
            .iter()
            .all(|(path, value)| at(&events, path) == Some(value)),
        "eventAbsentPaths" => each.all(|path| at(&events, path).is_none()),
        _ => panic!("unknown expectation {key}"),
    }
}

fn names(finding: impl ToString, official: &str) -> bool {
    let ours = CAUSES.iter().find(|(theirs, _)| official.contains(theirs));
    finding
        .to_string()
        .contains(ours.map_or(official, |(_, ours)| ours))
}

fn at<'v>(value: &'v Value, dotted: &str) -> Option<&'v Value> {
    value.pointer(&format!("/{}", dotted.replace('.', "/")))
}

fn is_subset(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Object(expected), Value::Object(found)) => expected
            .iter()
            .all(|(key, value)| found.get(key).is_some_and(|found| is_subset(value, found))),
        (Value::Array(expected), Value::Array(found)) => {
            expected.len() == found.len()
                && expected
                    .iter()
                    .zip(found)
                    .all(|(it, found)| is_subset(it, found))
        }
        _ => expected == found,
    }
}
