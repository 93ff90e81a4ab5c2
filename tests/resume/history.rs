//! What a run changes in its thread's history, and what `connect` then gives.

use serde_json::{Value, json};

use crate::stores::Stores;
use crate::support::*;
use crate::tabs::*;

on_every_record!(
    a_stale_tab_only_adds,
    a_page_that_sends_only_its_newest_message_keeps_every_turn,
    a_client_that_saw_the_thread_may_edit_and_regenerate,
    a_refused_edit_changes_nothing,
    a_snapshot_changes_only_what_its_run_saw,
    a_stopped_or_failed_call_gets_a_result_and_whole_arguments,
    a_client_that_never_connects_gives_the_agent_no_open_call,
    a_call_that_the_page_never_answered_cannot_block_the_thread,
    runs_that_the_agent_replays_are_kept_once,
    a_history_over_8_mib_comes_in_pages,
);

fn activity(id: &str) -> Value {
    json!({"type": "ACTIVITY_SNAPSHOT", "messageId": id, "activityType": "plan", "content": {"n": 1}})
}

async fn a_stale_tab_only_adds(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    let state = json!({"type": "STATE_SNAPSHOT", "snapshot": {"paid": true}});
    let first = with(turn("1", &[user("u1")]), "state", json!({"paid": false}));
    one.sends(first, &[says("a1")]).await;
    let mut stale = two.load().await.messages;
    one.sends(
        turn("2", &[&stale[..], &[user("u2")]].concat()),
        &[says("a2"), state],
    )
    .await;

    stale[1]["content"] = "a".into();
    stale.push(user("u3"));
    let stale = with(turn("3", &stale), "state", json!({"paid": false}));
    two.sends(stale, &[says("a3")]).await;
    let loaded = one.load().await;
    let all = [1, 2, 3].map(|it| [user(&format!("u{it}")), reply(&format!("a{it}"))]);
    assert_eq!(loaded.messages, all.concat());
    assert_eq!(loaded.state(), Some(&json!({"paid": true})));
}

/// So does a page whose load has failed.
async fn a_page_that_sends_only_its_newest_message_keeps_every_turn(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.sends(turn("1", &[user("u1")]), &[activity("p"), says("a1")])
        .await;
    let patch = json!([{"op": "replace", "path": "/n", "value": 2}]);
    let delta =
        json!({"type": "ACTIVITY_DELTA", "messageId": "p", "activityType": "plan", "patch": patch});
    tab.sends(turn("2", &[user("u2")]), &[delta, says("a2")])
        .await;
    let seen = tab.load().await.seen;
    let (input, events) = (turn("3", &[user("u3")]), run("3", &[says("a3")]));
    tab.plays(&[("accept", &seen)], &input, &events).await;
    tab.sends(turn("4", &[with(user("u3"), "content", "Same id")]), &[])
        .await;

    let loaded = tab.load().await;
    assert_eq!(loaded.ids()[..7], ["u1", "p", "a1", "u2", "a2", "u3", "a3"]);
    assert_eq!(loaded.messages[1]["content"], json!({"n": 2}));
    assert_eq!(loaded.messages[5], user("u3"));
    assert_eq!(loaded.messages[7]["content"], "Same id");
}

async fn a_client_that_saw_the_thread_may_edit_and_regenerate(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    let edit = async |seen: &str, run_id, messages: &[Value], events: &[Value]| {
        let (input, events) = (turn(run_id, messages), run(run_id, events));
        crate::tabs::seen(&one.plays(&[("accept", seen)], &input, &events).await)
    };
    let nothing = "text/event-stream;seen=0";
    let first = edit(nothing, "1", &[user("u1")], &[says("a1"), activity("p1")]).await;
    let history = [user("u1"), reply("a1"), user("u2")];
    let seen = edit(&first, "2", &history, &[activity("p2"), says("a2")]).await;
    assert_eq!(two.load().await.seen, seen);
    for behind in [nothing, &first] {
        let input = turn("late", &[user("u1")]);
        let refusal = two.refused(&[("accept", behind)], &input).await;
        assert_eq!(refusal, "409 thread_changed");
    }

    let seen = edit(&seen, "3", &history, &[says("again")]).await;
    assert_eq!(two.load().await.ids(), ["u1", "a1", "p1", "u2", "again"]);
    let history = [user("u1"), reply("a1"), user("other")];
    let seen = edit(&seen, "4", &history, &[says("a4")]).await;
    assert_eq!(two.load().await.ids(), ["u1", "a1", "p1", "other", "a4"]);
    let edited = with(user("u1"), "content", "Edited");
    edit(&seen, "5", std::slice::from_ref(&edited), &[says("a5")]).await;
    assert_eq!(two.load().await.messages, [edited, reply("a5")]);
}

async fn a_refused_edit_changes_nothing(stores: Stores) {
    let tab = Tab::new(&stores);
    let refuse = async |headers: Headers<'_>| {
        let answer = tab.submit(headers, &turn("no", &[with(user("u"), "content", "No")]));
        tab.call().await.answer(422, &[], "");
        assert_eq!(answer.await.unwrap().status(), 422);
    };
    refuse(&[]).await;
    assert_eq!(tab.connect(ALICE).await.status(), 404);
    assert_eq!(tab.list(ALICE, "").await["threads"], json!([]));

    tab.sends(turn("1", &[user("u")]), &[says("a")]).await;
    let before = tab.load().await;
    refuse(&[("accept", &before.seen)]).await;
    let after = tab.load().await;
    assert_eq!((after.events, after.seen), (before.events, before.seen));
}

async fn a_snapshot_changes_only_what_its_run_saw(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.sends(turn("1", &[user("u1")]), &[activity("p"), says("a1")])
        .await;
    tab.sends(turn("2", &[user("u2")]), &[says("a2")]).await;
    let changed = |message| with(message, "content", "Changed");
    let agents = [
        changed(user("u1")),
        changed(reply("a2")),
        user("u3"),
        reply("a3"),
    ];
    let stale = turn("3", &[user("u1"), reply("a1"), user("u3")]);
    tab.sends(stale, &[snapshot(&agents)]).await;
    let loaded = tab.load().await;
    assert_eq!(loaded.ids(), ["u1", "p", "u2", "a2", "u3", "a3"]);
    assert_eq!(loaded.messages[0], agents[0]);
    assert_eq!(loaded.messages[3], reply("a2"));
}

async fn a_stopped_or_failed_call_gets_a_result_and_whole_arguments(stores: Stores) {
    let tab = Tab::new(&stores);
    let (feed, answer) = tab.begin(&[], &turn("r", &[user("u1")])).await;
    let half_seen = seen(&answer);
    let mut reading = Reading::of(answer).await;
    let events = [
        started(),
        calls("whole", r#"{"n":1}"#),
        calls("half", r#"{"n"#),
    ];
    reading.relays(&feed, &events).await;
    assert_eq!(tab.stop(ALICE, json!({"threadId": "t"})).await, 202);
    reading.rest().await;
    let next = turn("2", &[user("u2")]);
    let refusal = tab.refused(&[("accept", &half_seen)], &next).await;
    assert_eq!(refusal, "409 thread_changed");

    let stopped = tab.load().await;
    let ids = ["u1", "whole", "whole:unfinished", "half", "half:unfinished"];
    assert_eq!(stopped.ids(), ids);
    let arguments = |message: &Value| message["toolCalls"][0]["function"]["arguments"].clone();
    assert_eq!(arguments(&stopped.messages[1]), r#"{"n":1}"#);
    assert_eq!(arguments(&stopped.messages[3]), "{}");
    assert_eq!(stopped.messages[4]["toolCallId"], "half");
    assert!(stopped.messages[4]["error"].is_string());

    let history = [&stopped.messages[..], &[user("u2")]].concat();
    let events = [start_of("2"), calls("failed", "["), failure()];
    tab.plays(&[("accept", &stopped.seen)], &turn("2", &history), &events)
        .await;
    let failed = tab.load().await;
    assert_eq!(failed.messages[..6], history);
    assert_eq!(failed.ids()[6..], ["failed", "failed:unfinished"]);
    assert_eq!(arguments(&failed.messages[6]), "{}");
    assert_eq!(failed.ending(), &failure());
}

async fn a_client_that_never_connects_gives_the_agent_no_open_call(stores: Stores) {
    let tab = Tab::new(&stores);
    let events = [start_of("1"), calls("c", "[1"), failure()];
    tab.plays(&[], &turn("1", &[user("u1")]), &events).await;
    let mut closed = tab.load().await.messages;
    let mut own = closed[..2].to_vec();
    own[1]["toolCalls"][0]["function"]["arguments"] = "[1".into();
    for id in ["u2", "u3"] {
        own.push(user(id));
        closed.push(user(id));
        let answer = tab.submit(&[], &turn(id, &own));
        let call = tab.call().await;
        let given: Value = serde_json::from_slice(&call.body).unwrap();
        assert_eq!(given, turn(id, &closed));
        call.stream(&[]).end(&run(id, &[])).await;
        text(answer.await.unwrap()).await;
    }
    assert_eq!(tab.load().await.messages, closed);
}

async fn a_call_that_the_page_never_answered_cannot_block_the_thread(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.sends(turn("1", &[user("u1")]), &[calls("c", "{}")])
        .await;
    assert_eq!(tab.load().await.ids(), ["u1", "c"]);
    // The provider refuses a history in which the call has no result.
    tab.plays(&[], &turn("2", &[user("u2")]), &[start_of("2"), failure()])
        .await;
    assert_eq!(tab.load().await.ids(), ["u1", "c", "c:unfinished", "u2"]);
}

async fn runs_that_the_agent_replays_are_kept_once(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.sends(turn("1", &[user("u1")]), &[says("a1")]).await;
    let events = [run("1", &[says("a1")]), run("2", &[says("a2")])].concat();
    tab.plays(&[], &turn("2", &[user("u2")]), &events).await;
    let all = [user("u1"), reply("a1"), user("u2"), reply("a2")];
    assert_eq!(tab.load().await.messages, all);
}

async fn a_history_over_8_mib_comes_in_pages(stores: Stores) {
    let tab = Tab::new(&stores);
    let large = |id: &str| with(user(id), "content", id.repeat(3 << 20));
    let all = ["a", "b", "c"].map(large);
    for (index, message) in all.chunks(1).enumerate() {
        tab.sends(turn(&index.to_string(), message), &[]).await;
    }
    let loaded = tab.load().await;
    assert!(loaded.messages == all);
    let sizes = loaded.events.iter().map(|it| it.to_string().len());
    assert!(sizes.max().unwrap() < 8 << 20);
    assert_eq!(loaded.ending()["runId"], "2");
}

#[tokio::test]
async fn a_history_is_sound_whatever_the_input_and_the_run() {
    let lax = json!({"id": "t", "role": "tool", "content": "", "tool_call_id": "c", "error": null});
    let mended = json!({"id": "t", "role": "tool", "content": "", "toolCallId": "c"});
    for (given, events, kept) in [
        (lax, run("r", &[]), vec![mended]),
        (json!({"role": "user"}), run("r", &[]), vec![]),
        (user("u"), vec![failure()], vec![user("u")]),
    ] {
        let tab = Tab::new(&Stores::memory());
        let body = with(turn("r", &[given]), "state", Value::Null);
        let answer = tab.send("POST", "/agent", ALICE, &format!("\u{feff}{body}"));
        tab.call().await.stream(&[]).end(&events).await;
        text(answer.await.unwrap()).await;
        let loaded = tab.load().await;
        assert_eq!(loaded.messages, kept);
        assert_eq!(loaded.events.last(), events.last());
    }
}
