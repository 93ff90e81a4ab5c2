//! Only an open question can be answered, so an approval acts once.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agui_wire::client::Client;
use agui_wire::gateway::{self, Gateway};
use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tower_service::Service;

use crate::stores::Stores;
use crate::support::*;
use crate::tabs::*;

on_every_record!(
    answers_that_race_call_the_agent_once,
    an_answer_that_the_agent_refused_leaves_its_question_open,
    an_answer_that_got_no_stream_shows_as_a_failed_run,
    a_failed_answer_is_repeated_once_and_only_on_purpose,
    the_call_of_a_failed_answer_stays_closed_at_the_next_answer,
    a_question_is_open_until_a_later_run_finishes,
    an_edit_that_removes_a_call_closes_its_question,
    an_edit_removes_what_was_shown_after_a_late_result,
    an_interrupt_that_is_raised_again_is_open_again,
    an_agent_that_replays_the_asking_run_opens_nothing,
    several_interrupts_are_answered_together_or_not_at_all,
    a_repeat_in_langgraphs_convention_does_not_answer_the_next_question,
    a_reused_run_id_answers_once,
    no_form_of_a_request_repeats_an_answer,
);

pub fn answering(run_id: &str, interrupts: &[&str]) -> Value {
    let entry = |id| json!({"interruptId": id, "status": "resolved", "payload": true});
    let resume: Vec<_> = interrupts.iter().map(entry).collect();
    with(turn(run_id, &[]), "resume", resume)
}

fn commanding(run_id: &str, messages: &[Value]) -> Value {
    let props = json!({"command": {"resume": false}});
    with(turn(run_id, messages), "forwardedProps", props)
}

impl Tab {
    /// Plays the run `ask`, which calls a tool and raises these interrupts.
    pub async fn is_asked(&self, ids: &[&str]) {
        let events = asking("ask", &[says("a"), calls("c", "{}")], ids);
        self.plays(&[], &turn("ask", &[user("u")]), &events).await;
    }

    /// The refusal of a new run that answers `i`.
    pub async fn repeats(&self, headers: Headers<'_>) -> String {
        self.refused(headers, &answering("again", &["i"])).await
    }
}

async fn answers_that_race_call_the_agent_once(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    assert_eq!(one.repeats(&[]).await, "409 interrupt_not_open");
    one.is_asked(&["i"]).await;
    // The ids are longer than a record's name for a run.
    let answer = |index: usize| answering(&format!("{}{index}", "r".repeat(200)), &["i"]);
    let racing = Vec::from_iter((0..20).map(|it| [&one, &two][it % 2].submit(&[], &answer(it))));
    let call = tokio::select! { call = one.call() => call, call = two.call() => call };
    let body: Value = serde_json::from_slice(&call.body).unwrap();
    let first = body["runId"].as_str().unwrap();
    call.stream(&[]).end(&run(first, &[])).await;

    let answers = join_all(racing).await.into_iter().map(Result::unwrap);
    let (won, lost): (Vec<_>, Vec<_>) = answers.partition(|it| it.status() == 200);
    let lost = join_all(lost.into_iter().map(refusal)).await;
    assert_eq!(lost, vec![format!("409 interrupt_answered {first}"); 19]);
    assert_eq!(location(&two.connect(ALICE).await), location(&won[0]));
    let replay = two.submit(&[], &body).await.unwrap();
    assert_eq!(location(&replay), location(&won[0]));
    assert!(!one.was_called() && !two.was_called());
}

async fn an_answer_that_the_agent_refused_leaves_its_question_open(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    one.is_asked(&["i"]).await;
    let first = one.submit(&[], &answering("first", &["i"]));
    let call = one.call().await;
    assert_eq!(two.repeats(&[]).await, "409 interrupt_answered first");
    call.answer(502, &[], "");
    assert_eq!(first.await.unwrap().status(), 502);
    assert_eq!(two.load().await.questions(), ["i"]);
    two.sends(answering("first", &["i"]), &[]).await;
    assert_eq!(one.repeats(&[]).await, "409 interrupt_answered first");
}

async fn an_answer_that_got_no_stream_shows_as_a_failed_run(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    let answer = tab.submit(&[], &answering("r", &["i"]));
    (tab.call().await).answer(200, &[("content-type", "text/html")], "Paid");
    assert_eq!(text(answer.await.unwrap()).await, "Paid");
    assert_eq!(tab.repeats(&[]).await, "409 interrupt_answered r");
    let loaded = tab.load().await;
    assert_eq!(loaded.events[0]["runId"], "r");
    assert_eq!(loaded.ending()["type"], "RUN_ERROR");
    assert_eq!(loaded.ids(), ["u", "a", "c", "c:unfinished"]);
}

async fn a_failed_answer_is_repeated_once_and_only_on_purpose(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    one.is_asked(&["i"]).await;
    let failing = [start_of("failed"), failure()];
    one.plays(&[], &answering("failed", &["i"]), &failing).await;
    let retry_of = |run_id| [("agui-retry-of", run_id)];
    for headers in [&[][..], &retry_of("other")] {
        assert_eq!(two.repeats(headers).await, "409 interrupt_answered failed");
    }

    let refused = two.submit(&retry_of("failed"), &answering("refused", &["i"]));
    two.call().await.answer(401, &[], "");
    assert_eq!(refused.await.unwrap().status(), 401);
    assert_eq!(two.repeats(&[]).await, "409 interrupt_answered failed");

    let result =
        json!({"type": "TOOL_CALL_RESULT", "messageId": "paid", "toolCallId": "c", "content": ""});
    two.plays(
        &retry_of("failed"),
        &answering("r", &["i"]),
        &run("r", &[result]),
    )
    .await;
    for headers in [retry_of("failed"), retry_of("r")] {
        assert_eq!(one.repeats(&headers).await, "409 interrupt_answered r");
    }
    assert_eq!(one.load().await.ids(), ["u", "a", "c", "paid"]);
}

async fn the_call_of_a_failed_answer_stays_closed_at_the_next_answer(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    tab.plays(&[], &answering("1", &["i"]), &[start_of("1"), failure()])
        .await;
    let events = asking("2", &[calls("next", "{}")], &["j"]);
    tab.plays(&[], &turn("2", &[]), &events).await;
    let closed = tab.load().await.messages;
    // The official client never connects, and so lacks the result that stands in.
    let own = [&closed[..3], &closed[4..]].concat();
    let answer = tab.submit(&[], &with(answering("3", &["j"]), "messages", own));
    let call = tab.call().await;
    let given: Value = serde_json::from_slice(&call.body).unwrap();
    assert_eq!(given["messages"], json!(closed));
    call.stream(&[]).end(&run("3", &[])).await;
    text(answer.await.unwrap()).await;
    assert_eq!(
        tab.load().await.ids(),
        ["u", "a", "c", "c:unfinished", "next"]
    );
}

async fn a_question_is_open_until_a_later_run_finishes(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    tab.plays(&[], &turn("1", &[]), &[start_of("1"), failure()])
        .await;
    let loaded = tab.load().await;
    assert_eq!(
        (loaded.questions(), loaded.ids()),
        (vec!["i"], vec!["u", "a", "c"])
    );
    let accept = [("accept", &*loaded.seen)];
    let passed = tab.plays(&accept, &turn("2", &[]), &run("2", &[])).await;
    assert_eq!(tab.repeats(&[]).await, "409 interrupt_not_open");
    let loaded = tab.load().await;
    assert_eq!(loaded.ids(), ["u", "a", "c", "c:unfinished"]);
    assert_ne!(loaded.seen, seen(&passed));
}

async fn an_edit_that_removes_a_call_closes_its_question(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    let (seen, events) = (tab.load().await.seen, [start_of("1"), failure()]);
    tab.plays(&[("accept", &seen)], &turn("1", &[user("u")]), &events)
        .await;
    assert_eq!(tab.load().await.ids(), ["u"]);
    assert_eq!(tab.repeats(&[]).await, "409 interrupt_not_open");
}

async fn an_edit_removes_what_was_shown_after_a_late_result(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    tab.plays(
        &[],
        &turn("1", &[user("between")]),
        &[start_of("1"), failure()],
    )
    .await;
    let result =
        json!({"type": "TOOL_CALL_RESULT", "messageId": "r", "toolCallId": "c", "content": "ok"});
    tab.sends(answering("2", &["i"]), &[result]).await;
    let loaded = tab.load().await;
    assert_eq!(loaded.ids(), ["u", "a", "c", "r", "between"]);
    let input = turn("3", &[&loaded.messages[..4], &[user("instead")]].concat());
    tab.plays(&[("accept", &loaded.seen)], &input, &run("3", &[]))
        .await;
    assert_eq!(tab.load().await.ids(), ["u", "a", "c", "r", "instead"]);
}

async fn an_interrupt_that_is_raised_again_is_open_again(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    tab.plays(&[], &answering("1", &["i"]), &asking("1", &[], &["i"]))
        .await;
    tab.sends(answering("2", &["i"]), &[]).await;
    assert_eq!(tab.repeats(&[]).await, "409 interrupt_answered 2");
    let events = asking("the agent's own id", &[], &["i"]);
    tab.plays(&[], &turn("3", &[]), &events).await;
    tab.sends(answering("4", &["i"]), &[]).await;
    assert_eq!(tab.repeats(&[]).await, "409 interrupt_answered 4");
}

async fn an_agent_that_replays_the_asking_run_opens_nothing(stores: Stores) {
    let tab = Tab::new(&stores);
    let replay = asking("ask", &[says("a"), calls("c", "{}")], &["i"]);
    let then = |rest: &[Value]| [&replay, rest].concat();
    for events in [
        replay[..2].to_vec(),
        then(&[]),
        then(&[start_of("r")]),
        then(&run("the agent's own id", &[])),
    ] {
        tab.is_asked(&["i"]).await;
        let before = tab.load().await.messages;
        tab.plays(&[], &answering("r", &["i"]), &events).await;
        assert_eq!(tab.repeats(&[]).await, "409 interrupt_answered r");
        let loaded = tab.load().await;
        assert_eq!(
            (loaded.questions(), &loaded.messages[..3]),
            (vec![], &before[..])
        );
        assert_eq!(tab.delete(ALICE, "t").await, 204);
    }
}

async fn several_interrupts_are_answered_together_or_not_at_all(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i", "j"]).await;
    let unknown = tab.refused(&[], &answering("1", &["i", "k"])).await;
    assert_eq!(unknown, "409 interrupt_not_open");
    assert_eq!(tab.refused(&[], &answering("2", &["i"; 1001])).await, "413");
    tab.plays(
        &[],
        &answering("3", &["i", "i"]),
        &[start_of("3"), failure()],
    )
    .await;
    let both = tab.refused(&[], &answering("4", &["j", "i"])).await;
    assert_eq!(both, "409 interrupt_answered 3");
    assert_eq!(tab.load().await.questions(), ["j"]);
    tab.sends(answering("5", &["j"]), &[]).await;
}

async fn a_repeat_in_langgraphs_convention_does_not_answer_the_next_question(stores: Stores) {
    let tab = Tab::new(&stores);
    let signal = |value| json!({"type": "CUSTOM", "name": "on_interrupt", "value": value});
    tab.sends(turn("1", &[user("u")]), &[says("a1"), signal("Pay?")])
        .await;
    let first = tab.load().await;
    assert_eq!(first.events[2], signal("Pay?"));
    tab.sends(
        commanding("2", &first.messages),
        &[says("a2"), signal("More?")],
    )
    .await;
    let stale = tab.refused(&[], &commanding("3", &first.messages)).await;
    assert_eq!(stale, "409 interrupt_answered 2");

    let second = tab.load().await.messages;
    tab.sends(commanding("4", &second), &[]).await;
    let again = tab.refused(&[], &commanding("5", &second)).await;
    assert_eq!(again, "409 interrupt_answered 4");
}

async fn a_reused_run_id_answers_once(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    let answer = answering("ask", &["i"]);
    let first = tab.sends(answer.clone(), &[]).await;
    let replay = tab.submit(&[], &answer).await.unwrap();
    assert_eq!(location(&replay), location(&first));
    let other_bytes = tab.refused(&[], &with(answer, "state", 1)).await;
    assert_eq!(other_bytes, "409 interrupt_answered ask");
}

/// This goes through a transparent gateway, which passes on the most.
async fn no_form_of_a_request_repeats_an_answer(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let agent = tower::service_fn(move |_| {
        counted.fetch_add(1, Ordering::Relaxed);
        let sse: String = (run("r", &[]).iter().map(|it| format!("data: {it}\n\n"))).collect();
        let response = http::Response::builder().header("content-type", "text/event-stream");
        async { Ok::<_, Infallible>(response.body(sse).unwrap()) }
    });
    let agent = Client::new("http://agent.test/")
        .unwrap()
        .with_transport(agent);
    let options = gateway::Options::default().with_resumable(stores.connect(), with_threads());
    let gateway = Gateway::new(agent, options);
    let status = async |headers: Headers<'_>, body: &[u8]| {
        let request = request("POST", "/agent", &[ALICE, headers].concat(), "");
        let request = request.map(|_| Full::new(Bytes::copy_from_slice(body)));
        let (head, body) = gateway.clone().call(request).await.unwrap().into_parts();
        body.collect().await.unwrap();
        head.status
    };
    let (other_type, rejoining) = (("content-type", "image/png"), ("last-event-id", "1"));
    let first = answering("r", &["i"]).to_string();
    assert_eq!(
        status(&[other_type, rejoining], first.as_bytes()).await,
        200
    );

    let (again, command) = (answering("2", &["i"]), commanding("2", &[]).to_string());
    let single = with(again.clone(), "resume", again["resume"][0].clone()).to_string();
    let again = again.to_string();
    let utf16 = Vec::from_iter(again.encode_utf16().flat_map(u16::to_le_bytes));
    for headers in [&[][..], &[other_type], &[rejoining]] {
        for (body, expected) in [
            (again.clone(), 409),
            (single.clone(), 409),
            (again.replace("interruptId", "interrupt_id"), 409),
            (again.replace("resume", r"r\u0065sume"), 409),
            (again.replace("resume", "Resume"), 409),
            (again.replace("}]", r#"}],"resume":null"#), 409),
            (command.clone(), 409),
            (command.replace("forwardedProps", "forwarded_props"), 409),
            (
                command.replace(r#""command""#, r#""\ud800":0,"command""#),
                409,
            ),
            (again.replace("true", "NaN"), 400),
            (again.replace("runId", "other"), 400),
            (command.replace("threadId", "other"), 400),
            (format!("/**/{again}"), 400),
        ] {
            let status = status(headers, body.as_bytes()).await;
            assert_eq!(status, expected, "{headers:?} {body}");
        }
        assert_eq!(status(headers, &utf16).await, 400);
    }
    assert_eq!(calls.load(Ordering::Relaxed), 1);

    for no_answer in [
        r#"{"threadId":"t","messages":[]}"#,
        r#"{"resume":"My career"}"#,
    ] {
        assert_eq!(status(&[], no_answer.as_bytes()).await, 200);
    }
    assert_eq!(calls.load(Ordering::Relaxed), 3);
}
