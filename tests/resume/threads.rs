//! The requests about threads, whose they are, and that each has one live run.

use std::time::Duration;

use agui_wire::resume::Options;
use futures_util::future::join_all;
use http::HeaderName;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::stores::Stores;
use crate::support::*;
use crate::tabs::*;

on_every_record!(
    connect_gives_the_history_and_then_the_live_run,
    a_run_is_cancelled_by_its_ids,
    a_run_is_found_before_its_agent_answers,
    of_runs_that_race_one_is_live,
    a_run_that_is_ending_is_waited_for,
    a_thread_belongs_to_its_user_and_its_agent,
    threads_are_listed_newest_first_in_pages,
    a_deleted_thread_is_gone_with_its_runs,
);

async fn connect_gives_the_history_and_then_the_live_run(stores: Stores) {
    let (owner, other) = Tab::pair(&stores);
    assert_eq!(other.connect(ALICE).await.status(), 404);
    owner.sends(turn("1", &[user("u1")]), &[says("a1")]).await;
    let input = with(turn("r", &[user("u2")]), "state", json!({"n": 1}));
    let answer = owner.send("POST", "/agent/?key=1", ALICE, &input.to_string());
    let feed = owner.call().await.stream(&[]);
    let run = location(&answer.await.unwrap());
    feed.send(&[started(), says("a2")]).await;

    let state = json!({"type": "STATE_SNAPSHOT", "snapshot": {"n": 1}});
    let history = snapshot(&[user("u1"), reply("a1"), user("u2")]);
    let so_far = [started(), history, state.clone(), says("a2")];
    let mut readings = Vec::new();
    for headers in [ALICE, &[ALICE[0], PROTOBUF]] {
        let answer = other.connect(headers).await;
        assert_eq!(location(&answer), run);
        assert_eq!(answer.headers()["agui-run-prelude"], "2");
        let (seen, mut reading) = (seen(&answer), Reading::of(answer).await);
        for event in &so_far {
            assert_eq!(reading.next().await.as_ref(), Some(event));
        }
        readings.push((seen, reading));
    }
    feed.end(&[finished()]).await;
    for (seen, reading) in readings {
        assert_eq!(reading.rest().await, [finished()]);
        let loaded = other.load().await;
        assert_eq!(loaded.ids(), ["u1", "a1", "u2", "a2"]);
        assert_eq!(loaded.events[2..], [state.clone(), finished()]);
        assert_eq!(loaded.seen, seen);
    }
    let rest = format!("{run}?after={}", so_far.len() - 2);
    assert_eq!(other.read(&rest, ALICE).await, [finished()]);
    assert!(!other.was_called());
}

async fn a_run_is_cancelled_by_its_ids(stores: Stores) {
    let (owner, other) = Tab::pair(&stores);
    let ids = |run_id| json!({"threadId": "t", "runId": run_id});
    owner.sends(turn("ended", &[]), &[]).await;
    for (run_id, its_ids) in [("1", ids("1")), ("2", json!({"threadId": "t"}))] {
        let (feed, reading, _) = owner.start(ALICE, run_id).await;
        assert_eq!(other.stop(ALICE, ids("ended")).await, 202);
        assert_eq!(other.stop(ALICE, ids("unknown")).await, 404);
        assert_eq!(other.stop(ALICE, json!({"threadId": "u"})).await, 404);
        assert_eq!(other.stop(BOB, its_ids.clone()).await, 404);
        for wrong in [json!({}), json!([]), json!({"threadId": "t", "runId": 1})] {
            assert_eq!(other.stop(ALICE, wrong).await, 400);
        }
        assert!(!feed.0.is_closed());

        assert_eq!(other.stop(ALICE, its_ids.clone()).await, 202);
        feed.stopped().await;
        let last = reading.rest().await.pop().unwrap();
        let outcome = [&last["runId"], &last["outcome"]["type"]];
        assert_eq!(outcome, [run_id, "cancelled"]);
        assert_eq!(other.stop(ALICE, its_ids).await, 202);
    }
}

async fn a_run_is_found_before_its_agent_answers(stores: Stores) {
    let (owner, other) = Tab::pair(&stores);
    let first = owner.post(ALICE, "r");
    let mut call = owner.call().await;
    let connected = other.send("POST", "/agent/connect", ALICE, &input("x"));
    let ids = json!({"threadId": "t", "runId": "r"});
    assert_eq!(other.stop(ALICE, ids).await, 202);
    call.reply.closed().await;
    let events = Reading::of(first.await.unwrap()).await.rest().await;
    assert_sound(&events);
    assert_eq!(events[1]["outcome"]["type"], "cancelled");
    let connected = Reading::of(connected.await.unwrap()).await.rest().await;
    assert_eq!(connected[1..], [snapshot(&[]), events[1].clone()]);
}

async fn of_runs_that_race_one_is_live(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    let input = |id: String| turn(&id, &[user(&id)]);
    let racing = (0..10).map(|it| [&one, &two][it % 2].submit(&[], &input(it.to_string())));
    let racing: Vec<_> = racing.collect();
    let call = tokio::select! { call = one.call() => call, call = two.call() => call };
    let body: Value = serde_json::from_slice(&call.body).unwrap();
    let (first, feed) = (body["runId"].as_str().unwrap(), call.stream(&[]));
    feed.send(&[start_of(first)]).await;

    let answers = join_all(racing).await.into_iter().map(Result::unwrap);
    let lost = join_all(answers.filter(|it| it.status() != 200).map(refusal)).await;
    assert_eq!(lost, vec![format!("409 thread_busy {first}"); 9]);
    feed.end(&run(first, &[])[1..]).await;
    assert_eq!(two.load().await.ids(), [first]);
    assert!(!one.was_called() && !two.was_called());
}

async fn a_run_that_is_ending_is_waited_for(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    let (feed, answer) = one.begin(&[], &turn("1", &[user("u1")])).await;
    let mut reading = Reading::of(answer).await;
    reading.relays(&feed, &run("1", &[says("a1")])).await;
    // The agent's response outlasts its run, by more than any live run is waited for.
    let hang_up = async {
        sleep(Duration::from_millis(1200)).await;
        drop(feed);
    };
    tokio::join!(hang_up, two.sends(turn("2", &[user("u2")]), &[]));
    assert_eq!(one.load().await.ids(), ["u1", "a1", "u2"]);
}

async fn a_thread_belongs_to_its_user_and_its_agent(stores: Stores) {
    let tab = Tab::new(&stores);
    let unknown = text(tab.connect(BOB).await).await;
    tab.sends(turn("r", &[user("u")]), &[]).await;
    for stranger in [BOB, &[]] {
        let answer = tab.connect(stranger).await;
        assert_eq!(answer.status(), 404);
        assert_eq!(text(answer).await, unknown);
        assert_eq!(tab.stop(stranger, json!({"threadId": "t"})).await, 404);
        assert_eq!(tab.delete(stranger, "t").await, 404);
        assert_eq!(tab.list(stranger, "").await["threads"], json!([]));
    }
    let elsewhere = tab.send("POST", "/other/connect", ALICE, &input("r"));
    assert_eq!(elsewhere.await.unwrap().status(), 404);
    tab.play(BOB, "r", &short_run()).await;
    assert_eq!(tab.load().await.ids(), ["u"]);

    let open = Tab(Node::new(&stores, with_threads().with_single_user()));
    let run = open.play(&[], "open", &short_run()).await;
    assert_eq!(location(&open.connect(BOB).await), run);
    let named = with_threads().with_identity_header(HeaderName::from_static("x-user"));
    let named = Tab(Node::new(&stores, named));
    assert_eq!(named.connect(ALICE).await.status(), 401);
    assert_eq!(named.delete(ALICE, "t").await, 401);
    assert_eq!(named.list(ALICE, "").await["status"], 401);
}

async fn threads_are_listed_newest_first_in_pages(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    let on = |id: usize, run_id| with(turn(run_id, &[]), "threadId", id.to_string());
    for id in 0..52 {
        one.sends(on(id, "1"), &[]).await;
        sleep(Duration::from_millis(2)).await;
    }
    one.plays(&[], &on(1, "2"), &asking("2", &[], &["i"])).await;
    sleep(Duration::from_millis(2)).await;
    let _live = one.begin(&[], &on(0, "2")).await;

    let first = two.list(ALICE, "").await;
    let next = format!("?next={}", first["next"].as_str().unwrap());
    let second = two.list(ALICE, &next).await;
    assert_eq!(second["next"], Value::Null);
    let pages = [first, second].map(|it| it["threads"].as_array().unwrap().clone());
    assert_eq!(pages[0].len(), 50);
    let all = pages.concat();
    let ids = all.iter().map(|it| it["threadId"].as_str().unwrap());
    let expected = [0, 1]
        .into_iter()
        .chain((2..52).rev())
        .map(|it| it.to_string());
    assert_eq!(Vec::from_iter(ids), Vec::from_iter(expected));
    assert_eq!([&all[0]["running"], &all[1]["running"]], [true, false]);
    assert_eq!(
        all[1]["interrupts"],
        json!([{"id": "i", "reason": "tool_call"}])
    );
    assert!(all.is_sorted_by(|one, next| one["updatedAt"].as_u64() > next["updatedAt"].as_u64()));
    assert_eq!(two.list(ALICE, "?next=wrong").await["status"], 400);
}

async fn a_deleted_thread_is_gone_with_its_runs(stores: Stores) {
    let (one, two) = Tab::pair(&stores);
    let input = turn("1", &[user("secret")]);
    let ended = one.plays(&[], &input, &asking("1", &[], &["i"])).await;
    let (feed, live) = one.begin(&[], &turn("2", &[])).await;
    assert_eq!(two.delete(ALICE, "%74").await, 204);
    feed.stopped().await;
    for run in [ended, live] {
        assert_eq!(two.get(&location(&run), ALICE).await.status(), 404);
    }
    assert_eq!(one.connect(ALICE).await.status(), 404);
    assert_eq!(one.list(ALICE, "").await["threads"], json!([]));
    assert_eq!(one.delete(ALICE, "t").await, 404);
    for node in stores.nodes() {
        assert_eq!(node.query::<Vec<String>>(&["KEYS", "*thread*"]), [""; 0]);
    }

    let answer = crate::answers::answering("3", &["i"]);
    assert_eq!(one.refused(&[], &answer).await, "409 interrupt_not_open");
    one.sends(turn("1", &[user("new")]), &[]).await;
    assert_eq!(two.load().await.ids(), ["new"]);
}

#[tokio::test]
async fn a_page_needs_the_agents_leave_to_connect_or_cancel() {
    let node = Tab::new(&Stores::memory());
    let page = [ALICE[0], ("origin", "https://app.example.test")];
    let preflight = node.send("OPTIONS", "/agent/cancel?key=1", &page[1..], "");
    let call = node.call().await;
    assert_eq!(call.head.uri, "/agent?key=1");
    call.answer(403, &[], "");
    assert_eq!(preflight.await.unwrap().status(), 403);

    let allowed = [
        ("access-control-allow-origin", page[1].1),
        ("access-control-allow-credentials", "true"),
    ];
    let preflight = async |head| node.call().await.answer(200, head, "");
    let (unknown, ()) = tokio::join!(node.connect(&page), preflight(&allowed[..]));
    assert_eq!(unknown.headers()["access-control-allow-origin"], page[1].1);
    assert_eq!(
        unknown.headers()["access-control-allow-credentials"],
        "true"
    );
    let _started = node.post(&page, "r");
    let feed = node.call().await.stream(&allowed[..1]);
    feed.send(&[started()]).await;
    let other = [ALICE[0], ("origin", "https://other.example.test")];
    let (answer, ()) = tokio::join!(node.connect(&other), preflight(&[]));
    assert_eq!(answer.headers()["access-control-allow-origin"], page[1].1);
    let exposed = &answer.headers()["access-control-expose-headers"];
    assert_eq!(
        exposed,
        "Agui-Run-Location, Agui-Run-Prelude, Agui-Thread-Version"
    );
    let without_preflight = [page[0], page[1], ("content-type", "text/plain")];
    assert_eq!(
        node.stop(&without_preflight, json!({"threadId": "t"}))
            .await,
        415
    );
}

#[tokio::test]
async fn without_threads_their_paths_are_the_agents() {
    let node = Node::new(&Stores::memory(), Options::default());
    for path in ["/agent/connect", "/agent/cancel"] {
        let answer = node.send("POST", path, ALICE, &input("r"));
        let call = node.call().await;
        assert_eq!(call.head.uri, path);
        call.answer(418, &[], "");
        assert_eq!(answer.await.unwrap().status(), 418);
    }
}
