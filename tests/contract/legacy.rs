use agui_wire::codec::{Document, Format, Item, Reader};
use agui_wire::contract::{LegacyInterrupts, to_legacy_resume, to_legacy_resume_with_prefix};
use agui_wire::pipeline::Pipeline;
use agui_wire::{Diagnostics, Error, Limits};
use serde_json::{Value, json};

const FIRST: &str = "cc43ff2f4f7f59207b9f94e0d952ed1b";
const SECOND: &str = "0123456789abcdef0123456789abcdef";

fn relay(events: &[Value], limits: Limits) -> Result<Vec<Value>, Error> {
    relay_and_warn(events, limits).map(|(relayed, _)| relayed)
}

fn relay_and_warn(events: &[Value], limits: Limits) -> Result<(Vec<Value>, Diagnostics), Error> {
    let mut reader = Reader::new(Format::Json, limits);
    reader.push(String::from_iter(events.iter().map(|it| format!("{it}\n"))).as_bytes());
    reader.finish();
    let mut pipeline = Pipeline::new(limits).with_middleware(LegacyInterrupts::new(limits));
    let (mut diagnostics, mut relayed) = (Diagnostics::new(), Vec::new());
    while let Some(item) = reader.read(&mut diagnostics)? {
        pipeline.relay(item, &mut diagnostics, |item, _| {
            relayed.push(match item {
                Item::Event(event) => (&event.to_open()).into(),
                Item::Open(json) => (&json).into(),
                other => panic!("{other:?}"),
            });
            Ok(())
        })?;
    }
    Ok((relayed, diagnostics))
}

fn started() -> Value {
    json!({"type": "RUN_STARTED", "threadId": "t", "runId": "r"})
}

fn finished() -> Value {
    json!({"type": "RUN_FINISHED", "threadId": "t", "runId": "r"})
}

fn signal(value: impl Into<Value>) -> Value {
    json!({"type": "CUSTOM", "name": "on_interrupt", "value": value.into()})
}

fn with(mut event: Value, name: &str, value: Value) -> Value {
    event[name] = value;
    event
}

fn interrupts_of(signals: &[Value]) -> Value {
    let events = [&[started()], signals, &[finished()]].concat();
    let mut relayed = relay(&events, Limits::default()).unwrap();
    let outcome = relayed.pop().unwrap()["outcome"].take();
    assert_eq!(relayed, events[..events.len() - 1]);
    assert_eq!(outcome["type"], "interrupt");
    outcome["interrupts"].clone()
}

#[test]
fn a_signal_becomes_the_interrupt_that_langgraph_would_state() {
    let raw = json!({
        "message": "Book?", "reason": "confirmation", "tool_call_id": "c1",
        "responseSchema": {"type": "boolean"}, "expires_at": "2030-01-01T00:00:00Z",
    });
    let expected = json!([{
        "id": FIRST, "reason": "confirmation", "message": "Book?", "toolCallId": "c1",
        "responseSchema": {"type": "boolean"}, "expiresAt": "2030-01-01T00:00:00Z",
        "metadata": {"langgraph": {"raw": raw}},
    }]);
    for value in [raw.to_string().into(), raw.clone()] {
        let signal = with(signal(value), "rawEvent", json!({"id": FIRST}));
        assert_eq!(interrupts_of(&[signal]), expected);
    }
}

#[test]
fn any_value_makes_a_sound_interrupt_with_an_id_of_its_own() {
    let twin = with(signal("42"), "rawEvent", json!({"id": FIRST}));
    let deep = "[".repeat(130) + &"]".repeat(130);
    let odd = json!({"reason": 7, "message": [], "responseSchema": "x"});
    let signals = [
        twin.clone(),
        twin,
        signal(odd),
        signal(deep),
        signal(Value::Null),
    ];
    let interrupts = interrupts_of(&signals);
    let ids = Vec::from_iter(interrupts.as_array().unwrap().iter().map(|it| &it["id"]));
    assert_eq!(ids[..3], [FIRST, "r-interrupt-2", "r-interrupt-3"]);
    assert_eq!((ids.len(), &interrupts[0]["message"]), (5, &json!("42")));
    assert_eq!(interrupts[2]["reason"], "langgraph:interrupt");
}

#[test]
fn an_integer_in_the_question_is_never_rounded() {
    let raw = json!({"account": [u64::MAX - 1], "responseSchema": {"const": u64::MAX - 1}});
    for value in [raw.to_string().into(), raw.clone()] {
        let interrupt = interrupts_of(&[signal(value)])[0].take();
        assert_eq!(interrupt["metadata"]["langgraph"]["raw"], raw.to_string());
        assert_eq!(interrupt.get("responseSchema"), None);
    }
}

#[test]
fn pending_calls_are_not_replaced_in_silence() {
    let pending = json!({"type": "success", "pendingToolCallIds": ["c"]});
    for end in [finished(), with(finished(), "newer", json!(1))] {
        for (outcome, is_loss) in [(json!({"type": "success"}), false), (pending.clone(), true)] {
            let events = [
                started(),
                signal("?"),
                with(end.clone(), "outcome", outcome),
            ];
            let (_, diagnostics) = relay_and_warn(&events, Limits::default()).unwrap();
            let is_warned = diagnostics
                .warnings()
                .iter()
                .any(|it| it.path() == "/outcome");
            assert_eq!(is_warned, is_loss);
        }
    }
}

#[test]
fn only_a_success_is_replaced_and_only_in_the_run_that_signalled() {
    let stated = json!({"type": "interrupt", "interrupts": [{"id": "i", "reason": "x"}]});
    for newer in [false, true] {
        let end = match newer {
            true => with(finished(), "newer", json!(1)),
            false => finished(),
        };
        for outcome in [stated.clone(), json!({"type": "cancelled"})] {
            let end = with(end.clone(), "outcome", outcome);
            let events = [started(), signal("?"), end, started(), finished()];
            assert_eq!(relay(&events, Limits::default()).unwrap(), events);
        }
        let end = with(end, "outcome", json!({"type": "success"}));
        let relayed = relay(&[started(), signal("?"), end], Limits::default()).unwrap();
        assert_eq!(relayed[2]["outcome"]["interrupts"][0]["message"], "?");
        assert_eq!(relayed[2].get("newer").is_some(), newer);
    }
    let failed = json!({"type": "RUN_ERROR", "message": "no"});
    let events = [started(), signal("?"), failed, started(), finished()];
    assert_eq!(relay(&events, Limits::default()).unwrap(), events);
}

#[test]
fn signals_do_not_pile_up_past_the_limits() {
    let events = [vec![started()], vec![signal("?"); 20]].concat();
    let limits = Limits::default();
    assert!(relay(&events, limits).is_ok());
    assert!(relay(&events, limits.with_max_open_items(10)).is_err());
    assert!(relay(&events, limits.with_max_event_size(500)).is_err());
}

fn turn(body: &str) -> Option<String> {
    to_legacy_resume(body.as_bytes(), &Limits::default()).map(|it| String::from_utf8(it).unwrap())
}

fn resume_of(entries: Value) -> Value {
    let body = turn(&json!({"resume": entries}).to_string()).unwrap();
    serde_json::from_str::<Value>(&body).unwrap()["forwardedProps"]["command"]["resume"].take()
}

#[test]
fn the_payload_and_the_rest_of_the_body_keep_their_text() {
    let body = r#" {"state": {"n": [1.0, 12345678901234567890], "s": "\ud83d\\\"}"},
        "r\u0065sume": [{"payload": {"sum": 0.10000000000000000001}, "interruptId": "i", "status": "resolved"}],
        "forwardedProps": {"command": {"resume": "stale", "goto": "x"}, "a": 1e2}, "z": null} "#;
    let expected = concat!(
        r#"{"state":{"n": [1.0, 12345678901234567890], "s": "\ud83d\\\"}"},"z":null,"#,
        r#""forwardedProps":{"a":1e2,"command":{"goto":"x","resume":{"sum": 0.10000000000000000001}}}}"#
    );
    assert_eq!(turn(body).unwrap(), expected);
    for payload in [json!(false), json!(0), json!(""), json!([]), json!("yes")] {
        let entry = json!({"interruptId": FIRST, "status": "resolved", "payload": payload});
        assert_eq!(resume_of(json!([entry])), payload);
    }
}

#[test]
fn cancelled_empty_and_several_entries_have_their_own_forms() {
    let yes = |id| json!({"interruptId": id, "status": "resolved", "payload": true});
    let cancel = |id| json!({"interruptId": id, "status": "cancelled"});
    let cancelled = json!({"__agui_cancelled__": true, "interrupt_id": SECOND});
    assert_eq!(resume_of(json!([cancel(SECOND)])), cancelled);
    assert_eq!(
        resume_of(json!([{"interruptId": FIRST, "status": "resolved"}])),
        json!({FIRST: null})
    );
    assert_eq!(
        resume_of(json!([yes(FIRST), cancel(SECOND)])),
        json!({FIRST: true, SECOND: cancelled})
    );
    assert_eq!(
        resume_of(json!([yes("a"), cancel("b")])),
        json!({"__agui_resume_map__": {
            "a": {"status": "resolved", "payload": true},
            "b": {"status": "cancelled", "payload": null},
        }})
    );
}

#[test]
fn a_prefix_selects_the_answers_and_does_not_reach_the_agent() {
    let turn = |ids: [String; 2]| {
        let entries = ids.map(|id| json!({"interruptId": id, "status": "resolved", "payload": 1}));
        let body = json!({"resume": entries}).to_string();
        let body = to_legacy_resume_with_prefix(body.as_bytes(), "old.", &Limits::default())?;
        serde_json::from_slice::<Value>(&body).ok()
    };
    assert_eq!(
        turn([FIRST, SECOND].map(|id| format!("old.{id}"))),
        Some(json!({"forwardedProps": {"command": {"resume": {FIRST: 1, SECOND: 1}}}}))
    );
    assert_eq!(turn([format!("old.{FIRST}"), SECOND.into()]), None);
}

#[test]
fn a_body_with_nothing_to_turn_is_left_alone() {
    let entry = r#"{"interruptId":"i","status":"resolved","payload":1}"#;
    for body in [
        String::new(),
        r#"["resume"]"#.to_owned(),
        r#"{"resume":[]}"#.to_owned(),
        r#"{"resume":null}"#.to_owned(),
        r#"{"resume":[{"interruptId":"i","status":"maybe"}]}"#.to_owned(),
        r#"{"resume":[{"interruptId":1,"status":"resolved"}]}"#.to_owned(),
        format!(r#"{{"state":{{"resume":[{entry}]}}}}"#),
        format!(r#"{{"resume":[{entry}]"#),
        format!(r#"{{"resume":[{entry}],"forwardedProps":"text"}}"#),
    ] {
        assert_eq!(turn(&body), None, "{body}");
    }
}
