//! The compatibility boundary, middleware and enforcement, in their order.

use agui_wire::codec::{Format, Item};
use agui_wire::pipeline::{Downgrade, Ending, Middleware, Next, Pipeline, Repair, StripRaw};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, Json, WarningKind as Kind};
use serde_json::json;

use crate::script::{consume, consume_bytes, consume_with, documents, new_thread, run, sse};
use crate::support::stream::read;

/// Turns `NOTE` into two events, and holds `RUN_FINISHED` back to the end.
#[derive(Default)]
struct Rewrite(Option<Item<'static>>);

impl Middleware for Rewrite {
    fn process(
        &mut self,
        item: Item<'_>,
        diagnostics: &mut Diagnostics,
        next: &mut Next<'_>,
    ) -> Result<(), Error> {
        match &item {
            Item::Open(json) => match json.get("type").and_then(Json::as_str) {
                Some("NOTE") => {
                    let text = json.get("text").and_then(Json::as_str).unwrap();
                    next(Event::raw(text).into(), diagnostics)?;
                    next(Event::custom("note", text).into(), diagnostics)
                }
                Some(kind) if kind.starts_with("THINKING") => panic!("compatibility comes first"),
                Some("VETO") => Err(Error::refused("vetoed")),
                _ => next(item, diagnostics),
            },
            Item::Event(Event::RunFinished(_)) => {
                self.0 = Some(item.into_owned());
                Ok(())
            }
            _ => next(item, diagnostics),
        }
    }

    fn finish(&mut self, diagnostics: &mut Diagnostics, next: &mut Next<'_>) -> Result<(), Error> {
        self.0.take().map_or(Ok(()), |item| next(item, diagnostics))
    }
}

fn rewriting() -> Pipeline {
    Pipeline::default().with_middleware(Rewrite::default())
}

#[test]
fn middleware_sees_unknown_events_whole_and_runs_in_order() {
    let pipeline = rewriting().with_middleware(StripRaw::new());
    let consumed = consume_with(
        pipeline,
        r#"START; FINISH; {"type":"NOTE","text":"hi"}; CUSTOM n 1 rawEvent=2"#,
    );
    consumed.assert_delivered("CUSTOM note hi; CUSTOM n 1");
    assert_eq!(
        (consumed.verdict, consumed.warnings),
        (Ok(Ending::Success), vec![])
    );
}

#[test]
fn what_middleware_adds_is_verified_and_its_refusal_has_a_place() {
    let error = consume_with(rewriting(), r#"{"type":"NOTE","text":"hi"}"#)
        .verdict
        .unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Violation(_)));
    let error = consume_with(rewriting(), r#"START; {"type":"VETO"}"#)
        .verdict
        .unwrap_err();
    assert_eq!(error.to_string(), "event 2, line 3: vetoed");
}

#[test]
fn retired_thinking_is_translated_before_middleware() {
    let consumed = consume_with(
        rewriting(),
        r#"START; {"type":"THINKING_START","title":"t"}; {"type":"THINKING_TEXT_MESSAGE_START"};
           {"type":"THINKING_TEXT_MESSAGE_CONTENT","delta":"hm"}; {"type":"THINKING_TEXT_MESSAGE_END"};
           {"type":"THINKING_END"}; FINISH"#,
    );
    assert_eq!(consumed.verdict, Ok(Ending::Success));
    assert_eq!(consumed.messages()[0]["content"], "hm");
    assert!(
        consumed
            .warned()
            .contains(&(&Kind::RetiredMember, "/title"))
    );
    assert!(
        consume(r#"START; {"type":"THINKING_END"}; FINISH"#)
            .verdict
            .is_err()
    );
}

#[test]
fn unknown_material_is_stripped_by_position() {
    let consumed = run(
        r#"{"type":"HEARTBEAT"}; TEXT_MESSAGE_START m role=robot later=1; TEXT_MESSAGE_END m;
           TOOL_CALL_RESULT t c [{"type":"image","source":{"type":"ipfs"}},{"type":"text","text":"a"}];
           STATE_DELTA [{"op":"merge","path":""},{"op":"add","path":"/k","value":{"later":null},"why":1}];
           REASONING_ENCRYPTED_VALUE blob m v"#,
    );
    let paths = consumed.warned().into_iter().map(|(_, path)| path);
    assert!(
        paths.eq(["", "/role", "/later", "/content/0", "/delta/0", "/subtype"]),
        "{:?}",
        consumed.warnings
    );
    assert!(consumed.warnings[0].hint().unwrap().contains("comment"));
    assert_eq!(
        consumed.messages()[1]["content"],
        json!([{"type": "text", "text": "a"}])
    );
    assert_eq!(consumed.state(), json!({"k": {"later": null}}));
}

#[test]
fn a_malformed_known_value_is_fatal() {
    for (event, path) in [
        ("TEXT_MESSAGE_CHUNK messageId=m delta=1", "/delta"),
        ("TEXT_MESSAGE_CHUNK messageId=m role=null", "/role"),
        ("CUSTOM n", "/value"),
        ("CUSTOM n 1 metadata=null", "/metadata"),
        ("REASONING_MESSAGE_START r role=assistant", "/role"),
        (
            r#"STATE_DELTA [{"op":"add","path":"k","value":1}]"#,
            "/delta/0/path",
        ),
        (
            r#"{"type":"CUSTOM","payload":{"name":"n","value":1}}"#,
            "/name",
        ),
    ] {
        let consumed = consume(&format!("START; {event}; FINISH"));
        assert_eq!(
            (consumed.verdict.unwrap_err().path(), consumed.events.len()),
            (path, 1)
        );
    }
}

#[test]
fn versions_compare_as_numbers() {
    let warned = |version: &str| {
        let consumed = consume(&format!(r#"START protocolVersion="{version}"; FINISH"#));
        assert!(consumed.verdict.is_ok());
        consumed
            .warnings
            .first()
            .map(|warning| warning.kind().clone())
    };
    for version in ["1.0", "01.00", "0.10"] {
        assert_eq!(warned(version), None);
    }
    for version in ["1.1", "1.10", "2.0", "99999999999999999999.0"] {
        assert!(
            matches!(warned(version), Some(Kind::NewerVersion { .. })),
            "{version}"
        );
    }
    for version in ["", "1", "1.0.0", "v1.0", "1.+1", "1."] {
        assert!(
            matches!(warned(version), Some(Kind::UnreadableVersion { .. })),
            "{version}"
        );
    }
}

#[test]
fn repairs_are_opt_in_and_leave_open_data_alone() {
    let script = r#"{"type":"RUN_STARTED","thread_id":"t","run_id":"r","timestamp":null};
        STATE_SNAPSHOT {"thread_id":null}; FINISH usage=[{"input_tokens":1,"model":null}]"#;
    let input = [&sse(&documents(script))[..], b"data: [DONE]\n\n"].concat();
    let repaired = |repairs: &[Repair]| {
        let pipeline = repairs
            .iter()
            .copied()
            .fold(Pipeline::default(), Pipeline::with_middleware);
        consume_bytes(pipeline, new_thread(), Format::Sse, &input)
    };
    let consumed = repaired(Repair::ALL);
    assert_eq!(consumed.verdict, Ok(Ending::Success));
    assert_eq!(consumed.state(), json!({"thread_id": null}));
    let paths = consumed.warned().into_iter().map(|(_, path)| path);
    assert!(paths.eq([
        "/thread_id",
        "/run_id",
        "/timestamp",
        "/usage/0/input_tokens",
        "/usage/0/model",
        ""
    ]));

    for left_out in Repair::ALL {
        let others = Vec::from_iter(Repair::ALL.iter().copied().filter(|it| it != left_out));
        assert!(repaired(&others).verdict.is_err(), "{left_out:?}");
    }
}

#[test]
fn a_downgrade_drops_subagents_and_says_so() {
    let script = "START; SUBAGENT_STARTED s n; CUSTOM n 1 @s; CUSTOM n 2 later=1 @s; SUBAGENT_FINISHED s; FINISH";
    let pinned = |release| {
        consume_with(
            Pipeline::default().with_middleware(Downgrade::to(release).unwrap()),
            script,
        )
    };
    let consumed = pinned("0.0.57");
    consumed.assert_delivered("CUSTOM n 1; CUSTOM n 2");
    assert!(
        consumed.warnings[0]
            .to_string()
            .contains("SUBAGENT_STARTED")
    );
    assert_eq!(pinned("0.0.58").events.len(), 6);
    assert!(Downgrade::to("latest").is_err());
}

#[test]
fn a_downgrade_warns_of_a_chunk_that_only_its_tag_identified() {
    for (next, is_loss) in [("messageId=m @s", false), ("delta=a", false), ("@s", true)] {
        for newer in ["", "later=1"] {
            let consumed = consume_with(
                Pipeline::default().with_middleware(Downgrade::to("0.0.57").unwrap()),
                &format!(
                    "START; TEXT_MESSAGE_CHUNK messageId=m @s; TEXT_MESSAGE_CHUNK {newer} {next}"
                ),
            );
            let is_warned = consumed
                .warnings
                .iter()
                .any(|it| it.path() == "/subagentRunId");
            assert_eq!(is_warned, is_loss, "{newer} {next}");
        }
    }
}

#[test]
fn a_relay_verifies_a_copy_and_forwards_what_it_received() {
    let script = r#"START; TEXT_MESSAGE_CHUNK messageId=m later=1; {"type":"LATER"}; TEXT_MESSAGE_CHUNK delta=a; TEXT_MESSAGE_END m"#;
    let items = read(Format::Sse, &sse(&documents(script))).items;
    let (mut pipeline, mut forwarded) = (Pipeline::default(), Vec::new());
    let outcome = items.iter().try_for_each(|item| {
        pipeline.relay(item.clone(), &mut Diagnostics::new(), |item, _| {
            forwarded.push(item.into_owned());
            Ok(())
        })
    });
    assert!(matches!(
        outcome.unwrap_err().kind(),
        ErrorKind::Violation(_)
    ));
    assert_eq!(forwarded, items[..4]);
    let ending = pipeline.finish_relay(&mut Diagnostics::new(), |_, _| Ok(()));
    assert!(ending.unwrap_err().is_truncated());
}

#[test]
fn a_pipeline_and_its_thread_can_move_to_another_task() {
    fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Pipeline, agui_wire::pipeline::Thread, Diagnostics, Error)>();

    let (pipeline, thread) = (rewriting(), new_thread());
    let task =
        std::thread::spawn(move || (pipeline.verifier().is_run_open(), thread.messages().len()));
    assert_eq!(task.join().unwrap(), (false, 0));
}
