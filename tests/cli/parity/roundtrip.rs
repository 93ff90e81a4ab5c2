//! An SDK that has only JSON: each fault gets its cause, and sound habits pass.

use std::collections::BTreeSet;
use std::sync::Mutex;

use agui_wire::Event;
use agui_wire::schema::{Shape, shapes};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::adapter::{answer, with_only};
use super::{assert_blames, assert_says, check, file, report};
use crate::support::{Run, run};

fn sent(request: &Value) -> Value {
    serde_json::from_str(request["json"].as_str().unwrap()).unwrap_or_default()
}

/// The right answer, after `change` has been at the event.
fn changed(request: &Value, change: impl Fn(&mut Value)) -> Value {
    let reply = answer(request);
    if reply["json"].is_null() {
        return reply;
    }
    let mut event = sent(&reply);
    change(&mut event);
    json!({ "json": event.to_string() })
}

/// `faults` has, for each SDK, a case that it fails, the cause to be named, and its fault.
fn assert_each<F: Sync>(faults: &[(&str, &str, F)], reply: impl Fn(&F, &Value) -> Value + Sync) {
    // These few cases load faster than the whole corpus does.
    let folder = tempfile::tempdir().unwrap();
    let corpus = folder.path().to_str().unwrap();
    let ids: Vec<_> = faults
        .iter()
        .map(|(case, ..)| format!("{case}:roundtrip"))
        .collect();
    let mut args = vec!["parity", "--export", corpus];
    args.extend(ids.iter().flat_map(|id| ["--filter", id]));
    run(&args, "").clean();

    for (id, (_, cause, fault)) in ids.iter().zip(faults) {
        let options = ["--json", "--corpus", corpus, "--filter", id];
        let run = with_only("roundtrip", &options, |request| reply(fault, request));
        assert_blames(&report(run, 1), id, cause);
    }
}

#[test]
fn what_an_sdk_changes_is_named() {
    let (start, empty) = (
        "valid/ToolCallStartEvent",
        "valid/TextMessageContentEvent.empty",
    );
    let (all, required) = (&format!("{start}.all"), &format!("{start}.required"));
    // Each replaces a piece of the right answer.
    #[rustfmt::skip]
    let faults = [
        (&**all, "the field was dropped", (r#","parentMessageId":"parentMessageId-1""#, "")),
        (all, "snake_case", ("toolCallName\"", "tool_call_name\"")),
        (all, "spelled otherwise", ("toolCallId\"", "toolCallID\"")),
        (all, "under another name", ("\"toolCallName\"", "\"name\"")),
        (all, "the value of `toolCallId`", ("parentMessageId-1", "toolCallId-1")),
        (all, "a null in open data was lost", (r#""none":null,"#, "")),
        (all, "empty, zero or false value in open data", (r#","empty":{}"#, "")),
        (all, "key of open data was renamed", ("snake_key", "snakeKey")),
        (all, "cut to 32 bits", ("1767225600123", "2147483647")),
        (all, "seconds and milliseconds", ("1767225600123", "1767225600")),
        (all, "a number became a string", ("1767225600123", "\"1767225600123\"")),
        (all, "through an integer", ("1.5", "1")),
        (all, "a boolean became a number", ("true", "1")),
        (all, "own name", ("TOOL_CALL_START", "EventType.ToolCallStart")),
        (required, "null was written", ("{", r#"{"timestamp":null,"#)),
        (required, "a default was invented", ("{", r#"{"timestamp":1767225600000,"#)),
        (required, "became empty", ("{", r#"{"parentMessageId":"","#)),
        (required, "the schema does not have", ("{", r#"{"$type":"Start","#)),
        (required, "written twice", ("{", r#"{"type":"TOOL_CALL_START","#)),
        ("valid/TextMessageChunkEvent.required", "invented", ("{", r#"{"role":"assistant","#)),
        (empty, "as if it were absent", (r#","delta":"""#, "")),
        ("valid/ActivitySnapshotEvent.all", "as if it were absent", (r#","replace":false"#, "")),
        ("valid/CustomEvent.value.null", "a null was dropped", (r#","value":null"#, "")),
        ("valid/StateSnapshotEvent.snapshot.null", "a null was replaced", ("null", "{}")),
        ("valid/SystemMessage.required", "turned into another", ("system", "developer")),
        ("valid/UserMessage.content.parts", "flattened", (r#"[{"type":"text","text":"text-1"}]"#, "\"a\"")),
        ("patch/remove-leftover-null", "patch operation", (r#","value":null"#, "")),
        ("open/fractions", "32-bit float", ("1234567.891", "1234567.9")),
        ("open/fractions", "fewer digits", ("3.141592653589793", "3.14159")),
        ("open/nulls-in-lists", "a null in a list", ("[null,1,null]", "[1]")),
        ("open/list-order", "another order", (r#""b","a""#, r#""a","b""#)),
        ("open/repeated-items", "merged", (r#""a","a""#, r#""a""#)),
        ("open/dates", "as a date", ("03:04:05.100+02:00", "01:04:05.1Z")),
        ("open/strings-like-values", "a string was parsed", ("\"007\"", "7")),
        ("open/keys-of-javascript", "__proto__", (r#""__proto__":{"a":1},"#, "")),
        ("text/white-space", "trimmed", (r" \n\t ", "")),
        ("valid/TextMessageChunkEvent.text", "trimmed", (r#"" delta\né ""#, r#""delta\né""#)),
        ("valid/AssistantMessage.text", "trimmed", (r#"" content"#, r#""content"#)),
        ("valid/Tool.text", "line ends", (r"description\n", "description")),
        ("valid/CustomEvent.value.list", "from a list to an object", (r#"[2,null,"a",[],2]"#, "{}")),
        ("text/line-ends", "line ends", (r"\r\n", r"\n")),
        ("text/html", "HTML", ("<", "&lt;")),
        ("text/emoji", "beyond U+FFFF", ("🌊", "??")),
        ("text/accents", "not ASCII", ("é 潮", "? ?")),
        ("text/accents", "Latin-1", ("é 潮", "Ã© æ½®")),
        ("text/decomposed", "normalised", ("e\u{301}", "é")),
        ("text/backslashes", "escaped twice", ("C:", r"C:\\")),
        ("text/arguments", "JSON text inside a string", ("1.0", "1")),
        ("text/url", "as a URL", ("Example.com:443", "example.com")),
    ];
    assert_each(&faults, |(old, new), request| {
        let right = answer(request);
        json!({ "json": right["json"].as_str().unwrap().replacen(old, new, 1) })
    });
}

#[test]
fn what_an_sdk_wrongly_accepts_is_named() {
    let start = |members: &str| format!(r#"{{"type":"TEXT_MESSAGE_START",{members}}}"#);
    let stamped = start(r#""messageId":"messageId-1","timestamp":1"#);
    let plain = |id: &str| Some(start(&format!(r#""messageId":"{id}""#)));
    #[rustfmt::skip]
    let faults = [
        ("invalid/missing/TextMessageStartEvent.messageId", "missing, and reads the member as an empty", plain("")),
        ("invalid/snake-case/TextMessageStartEvent.messageId", "snake_case key", plain("m")),
        ("invalid/wrong-type/TextMessageStartEvent.messageId", "wrong type, and coerces", plain("7")),
        ("invalid/wrong-value/TextMessageStartEvent.timestamp.fraction", "truncates", Some(stamped)),
        ("invalid/null/TextMessageStartEvent.metadata", "fatal on an event or a message, and drops", plain("m")),
        ("invalid/wrong-value/ReasoningMessageStartEvent.role", "constant, and passes it on unchecked", None),
        ("invalid/wrong-value/RunFinishedInterruptOutcome.interrupts.empty", "an empty list", None),
        ("invalid/wrong-value/TokenUsage.inputTokens.negative", "negative", None),
        ("invalid/wrong-value/MoveOperation.from.no-slash", "JSON Pointer", None),
        ("invalid/text/nan", "NaN", None),
        ("optional-nulls/ToolCallArgsEvent", "written back", None),
        ("newer/value/TextMessageStartEvent.role", "unknown value was replaced", Some(start(r#""messageId":"messageId-1","role":"user""#))),
    ];
    assert_each(&faults, |text, request| match text {
        Some(text) => json!({ "json": text }),
        None => json!({ "json": request["json"] }),
    });
}

#[test]
fn what_makes_an_sdk_refuse_a_valid_event_is_found() {
    type Refuses = fn(&Value, &str) -> bool;
    #[rustfmt::skip]
    let faults: [(&str, &str, Refuses); 19] = [
        ("valid/TextMessageContentEvent.empty", "an empty string", |event, _| event["delta"] == ""),
        ("all-fields/SubagentStartedEvent", "does not know the event SUBAGENT_STARTED", |_, _| true),
        ("valid/TextMessageStartEvent.required", "requires a member that is optional", |event, _| event["role"].is_null()),
        ("valid/ToolCallStartEvent.all", "this optional member", |event, _| event["metadata"].is_object()),
        ("valid/ToolCallStartEvent.all", "beyond 32 bits", |event, _| event["timestamp"].as_i64() > Some(1 << 31)),
        ("valid/CustomEvent.value.null", "null, which is data", |event, _| event["value"].is_null()),
        ("valid/CustomEvent.value.list", "only an object", |event, _| !event["value"].is_object()),
        ("valid/UserMessage.content.parts", "only text", |event, _| event["messages"][0]["content"].is_array()),
        ("valid/FileSource.all", "does not know the PartSource `file`", |_, text| text.contains("\"file\"")),
        ("newer/member/ToolCall", "member that it does not know", |_, text| text.contains("laterMember")),
        ("newer/value/Event.type", "must be skipped", |_, text| text.contains("later")),
        ("valid/DeveloperMessage.required", "does not know the Message `developer`", |_, text| text.contains("developer")),
        ("valid/RunAgentInput.required", "requires a member", |event, _| event["input"].is_object() && (event["input"]["tools"].is_null() || event["input"]["context"].is_null())),
        ("all-fields/RunFinishedEvent", "checks the form", |_, text| text.matches("expiresAt\"").count() > text.matches("2030-").count()),
        ("number/usage-spellings", "this spelling", |_, text| text.contains("e3") || text.contains(":-0")),
        ("valid/MessagesSnapshotEvent.messages.long", "a long list", |event, _| event["messages"][100].is_object()),
        ("text/base64", "as base64", |_, text| text.matches("\"data\"").count() > text.matches("QUJD").count()),
        ("syntax/type-last", "first member", |_, text| !text.starts_with("{\"type\"")),
        ("timestamp/1.5e3", "this spelling", |_, text| text.contains("e3")),
    ];
    assert_each(&faults, |refuses, request| {
        match refuses(&sent(request), request["json"].as_str().unwrap()) {
            true => json!({ "refused": "no" }),
            false => answer(request),
        }
    });
}

#[test]
fn a_list_that_is_cut_is_named() {
    let cut = "a long list was cut short";
    #[rustfmt::skip]
    let faults = [
        ("valid/MessagesSnapshotEvent.messages.long", cut, "/messages"),
        ("valid/RunAgentInput.tools.long", cut, "/input/tools"),
        ("valid/StateDeltaEvent.delta.long", cut, "/delta"),
        ("valid/RunFinishedEvent.usage.long", cut, "/usage"),
        ("valid/ToolCallResultEvent.content.long", cut, "/content"),
    ];
    assert_each(&faults, |pointer, request| {
        changed(request, |event| {
            let list = event.pointer_mut(pointer).unwrap();
            list.as_array_mut().unwrap().truncate(256);
        })
    });
}

#[test]
fn the_default_may_stand_in_for_a_role_that_was_stripped() {
    let id = "newer/value/TextMessageStartEvent.role:roundtrip";
    let run = with_only("roundtrip", &["--json", "--filter", id], |request| {
        changed(request, |event| event["role"] = json!("assistant"))
    });
    assert_eq!(check(&report(run, 0), id)["outcome"], "equivalent");
}

/// The text of each data source in the event's messages and content.
fn inline_data(json: &Value) -> Vec<&str> {
    match json {
        Value::Object(members) if json["type"] == "data" => {
            Vec::from_iter(members["value"].as_str())
        }
        Value::Object(members) => members.values().flat_map(inline_data).collect(),
        Value::Array(items) => items.iter().flat_map(inline_data).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn base64_stays_canonical_when_it_is_drawn_simplified_and_shrunk() {
    let seen = Mutex::new(BTreeSet::new());
    let run = with_only(
        "roundtrip",
        &["--json", "--random=300", "--seed=1"],
        |request| {
            let event = sent(request);
            let data = inline_data(&event);
            seen.lock()
                .unwrap()
                .extend(data.iter().map(|it| it.to_string()));
            match data.is_empty() {
                true => answer(request),
                false => json!({ "refused": "no data" }),
            }
        },
    );
    let (report, seen) = (report(run, 1), seen.into_inner().unwrap());
    assert!(
        seen.len() > 1 && seen.iter().all(|it| STANDARD.decode(it).is_ok()),
        "{seen:?}"
    );
    let mut checks = report["checks"].as_array().unwrap().iter();
    let shrunk = checks.find(|it| it["shrunk"].is_object()).unwrap();
    assert_says(&shrunk["cause"], "does not know the PartSource `data`");
}

/// Sorts keys, respells numbers and escapes, writes stated defaults, and keeps unknown members.
fn unlike_ours(request: &Value) -> Value {
    let reply = changed(request, |event| {
        let members = event.as_object_mut().unwrap();
        let default = match members["type"].as_str().unwrap() {
            "TEXT_MESSAGE_START" => Some(("role", json!("assistant"))),
            "ACTIVITY_SNAPSHOT" => Some(("replace", json!(true))),
            _ => None,
        };
        if let Some((key, value)) = default {
            members.entry(key).or_insert(value);
        }
        if let Some(later) = sent(request).get("laterMember") {
            members.insert("laterMember".into(), later.clone());
        }
        if let Some(stamp) = members.get_mut("timestamp") {
            *stamp = stamp.as_f64().into();
        }
        *members = Map::from_iter(std::mem::take(members).into_iter().rev());
    });
    match reply["json"].as_str() {
        Some(text) => json!({ "json": format!(" {}\n", text.replace('é', "\\u00E9")) }),
        None => reply,
    }
}

#[test]
fn a_sound_sdk_passes_with_a_short_report() {
    // The test's own JSON library does not read every state exactly.
    let reply = |request: &Value| match request["json"].as_str().unwrap() {
        text if text.contains("snapshot") => answer(request),
        _ => unlike_ours(request),
    };
    let shown = String::from_utf8(with_only("roundtrip", &[], reply).clean()).unwrap();
    assert!(
        shown.contains("a default that the specification states"),
        "{shown}"
    );
    assert!(
        shown.contains("does not declare them: `decode`, `encode`,"),
        "{shown}"
    );
    assert!(
        !shown.contains("unsupported") && !shown.contains("framing"),
        "{shown}"
    );
    assert!(
        shown.ends_with(" passed\n") && shown.lines().count() < 45,
        "{shown}"
    );
}

/// Notes each member of each record that `json` has, or with no `json` that the schema has.
fn note_members(json: Option<&Value>, shape: Shape, found: &mut BTreeSet<String>) {
    match shape {
        Shape::Union(union) => {
            let is_it = |tag: &str| json.is_none_or(|json| json[union.tag] == tag);
            for (_, record) in union.variants.iter().filter(|(tag, _)| is_it(tag)) {
                note_members(json, Shape::Record(record), found);
            }
        }
        Shape::Record(record) => {
            for member in record.members {
                let value = json.map(|json| json.get(member.name));
                if value != Some(None) {
                    found.insert(format!("{}.{}", record.name, member.name));
                    note_members(value.flatten(), member.shape, found);
                }
            }
        }
        Shape::List { item, .. } | Shape::Content(item) => match json {
            None => note_members(None, *item, found),
            Some(list) => (list.as_array().into_iter().flatten())
                .for_each(|json| note_members(Some(json), *item, found)),
        },
        _ => {}
    }
}

#[test]
fn every_member_of_every_event_is_sent_and_each_required_one_is_left_out() {
    let (shape, seen) = (Shape::Union(&shapes::EVENT), Mutex::new(BTreeSet::new()));
    let run = with_only("roundtrip", &["--json", "--strict"], |request| {
        if Event::from_json(request["json"].as_str().unwrap()).is_ok() {
            note_members(Some(&sent(request)), shape, &mut seen.lock().unwrap());
        }
        answer(request)
    });
    let report = report(run, 0);
    let mut all = BTreeSet::new();
    note_members(None, shape, &mut all);
    assert!(all.len() > 300);
    assert_eq!(all, seen.into_inner().unwrap());

    for (_, record) in shapes::EVENT.variants {
        let required = record
            .members
            .iter()
            .filter(|it| it.required && it.name != "type");
        for member in required {
            let id = format!("invalid/missing/{}.{}:roundtrip", record.name, member.name);
            assert_eq!(check(&report, &id)["status"], "passed");
        }
    }
}

#[test]
fn a_random_failure_is_shrunk_and_saved() {
    let (_file, saved) = file("");
    let loses_emoji = |options: &[&str]| -> Run {
        with_only(
            "roundtrip",
            options,
            |request| json!({ "json": answer(request)["json"].as_str().unwrap().replace('🌊', "?") }),
        )
    };
    let found = report(
        loses_emoji(&["--json", "--random", "60", "--seed", "7", "--save", &saved]),
        1,
    );
    let checks = found["checks"].as_array().unwrap().iter();
    let shrunk: Vec<_> = checks
        .filter_map(|it| it["shrunk"]["json"].as_str())
        .collect();
    assert!(shrunk.iter().any(|event| event.len() < 70), "{shrunk:?}");
    let again = report(loses_emoji(&["--json", "--corpus", &saved]), 1);
    assert_eq!(again["totals"]["different"], shrunk.len());
}

#[test]
#[ignore = "needs Python"]
fn the_adapter_in_the_manual_serves_an_sdk_with_only_json() {
    let manual = std::fs::read_to_string("docs/parity.md").unwrap();
    let (_, rest) = manual.split_once("```python\n").unwrap();
    let (code, _) = rest.split_once("```").unwrap();
    let sdk = "import json, sys, types
sdk = sys.modules['my_sdk'] = types.ModuleType('my_sdk')
sdk.roundtrip, sdk.UnknownEvent = lambda text: json.dumps(json.loads(text)), KeyError
";
    let (_file, path) = file(&format!("{sdk}{code}"));
    let report = report(run(&["parity", "--json", "--", "python3", &path], ""), 1);
    assert_eq!(report["totals"]["crashed"], 0);
    assert_eq!(
        check(&report, "valid/CustomEvent.all:roundtrip")["status"],
        "passed"
    );
    assert_blames(
        &report,
        "invalid/missing/CustomEvent.name:roundtrip",
        "unchecked",
    );
}
