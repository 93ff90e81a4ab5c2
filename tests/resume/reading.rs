//! Rejoining a run, in either encoding, and what passes through.

use std::time::Duration;

use agui_wire::resume::{Options, RUN_LOCATION};
use agui_wire::server;
use http_body_util::BodyExt;
use serde_json::json;

use crate::stores::Stores;
use crate::support::*;

on_every_store!(
    a_run_is_rejoined_at_any_count_in_either_encoding,
    paced_events_reach_every_reader_without_polling,
    a_reader_that_never_reads_does_not_hold_the_run_back,
    what_protobuf_cannot_carry_counts_as_a_placeholder,
    an_unknown_frame_is_stored_as_a_placeholder,
    keep_alives_do_not_count,
    a_bad_count_or_method_is_refused,
);

async fn a_run_is_rejoined_at_any_count_in_either_encoding(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let deltas = (0..24).map(|index| chunk(format!("{index:99}\n").repeat(1 + index % 7 * index)));
    let events: Vec<_> = [started()]
        .into_iter()
        .chain(deltas)
        .chain([finished()])
        .collect();
    let (feed, mut reading, location) = owner.start(ALICE, "r").await;
    for batch in events.chunks(3) {
        reading.relays(&feed, batch).await;
    }
    drop(feed);
    for after in 0..=events.len() {
        let uri = format!("{location}?after={after}");
        assert_eq!(owner.read(&uri, ALICE).await, events[after..]);
        assert_eq!(
            other.read(&uri, &[ALICE[0], PROTOBUF]).await,
            events[after..]
        );
    }
    assert_eq!(other.read(&location, ALICE).await, events);
}

async fn paced_events_reach_every_reader_without_polling(stores: Stores) {
    let (owner, other) = Node::pair(&stores, without_heartbeat());
    let (feed, mut first, location) = owner.start(ALICE, "r").await;
    let mut second = Reading::of(other.get(&location, &[ALICE[0], PROTOBUF]).await).await;
    for event in [started()]
        .into_iter()
        .chain((0..200).map(chunk))
        .chain([finished()])
    {
        first.relays(&feed, std::slice::from_ref(&event)).await;
        assert_eq!(second.next().await, Some(event));
    }
    drop(feed);
    assert_eq!((first.next().await, second.next().await), (None, None));
}

async fn a_reader_that_never_reads_does_not_hold_the_run_back(stores: Stores) {
    let node = Node::new(&stores, without_heartbeat());
    let (feed, stalled, location) = node.start(ALICE, "r").await;
    let mut events = vec![started()];
    events.extend((0..2000).map(|index| chunk(format!("{index:1000}"))));
    events.push(finished());
    for batch in events.chunks(10) {
        feed.send(batch).await;
    }
    drop(feed);
    assert!(node.read(&location, ALICE).await == events);
    assert!(stalled.rest().await == events);
}

async fn what_protobuf_cannot_carry_counts_as_a_placeholder(stores: Stores) {
    let node = Node::new(&stores, Options::default());
    let newer = json!({"type": "FUTURE", "big": 9007199254740993_u64});
    let mut extended = chunk("a");
    extended["future"] = json!([u64::MAX]);
    let events = [started(), newer.clone(), extended, chunk("b"), finished()];
    let (feed, reading, location) = node.start(&[], "r").await;
    // Outside a run, no placeholder could stand for it.
    feed.end(
        &[
            std::slice::from_ref(&newer),
            &events,
            std::slice::from_ref(&newer),
        ]
        .concat(),
    )
    .await;
    assert_eq!(reading.rest().await, events);

    let placeholder =
        json!({"type": "RAW", "event": {"type": "FUTURE"}, "source": "agui-wire.placeholder"});
    let carried = [started(), placeholder, chunk("a"), chunk("b"), finished()];
    for after in 0..=carried.len() {
        let uri = format!("{location}?after={after}");
        assert_eq!(node.read(&uri, &[PROTOBUF]).await, carried[after..]);
    }
}

async fn an_unknown_frame_is_stored_as_a_placeholder(stores: Stores) {
    let node = Node::new(&stores, Options::default());
    let frame = |message: Vec<u8>| [&(message.len() as u32).to_be_bytes()[..], &message].concat();
    let frames = [
        agui_wire::Event::run_started("t", "r").encode_to_vec(),
        vec![0x9a, 0x06, 0x00],
        agui_wire::Event::run_finished("t", "r").encode_to_vec(),
    ];
    let answer = node.post(&[], "r");
    (node.call().await).answer(
        200,
        &[("content-type", PROTOBUF.1)],
        frames.map(frame).concat(),
    );
    let events = Reading::of(answer.await.unwrap()).await.rest().await;
    assert_eq!(events.len(), 3);
    assert_eq!(events[1]["source"], "agui-wire.placeholder");
}

async fn keep_alives_do_not_count(stores: Stores) {
    let server = server::Options::default().with_keep_alive(Duration::from_millis(10));
    let node = Node::new(&stores, Options::default().with_server(server));
    let (feed, mut reading, location) = node.start(&[PROTOBUF], "r").await;
    reading.relays(&feed, &[started()]).await;

    let mut silent = node.get(&format!("{location}?after=1"), &[PROTOBUF]).await;
    let frame = silent.frame().await.unwrap().unwrap().into_data().unwrap();
    assert!(frame.ends_with(b"agui-wire.keep-alive"), "{frame:?}");

    let agents_own =
        json!({"type": "RAW", "event": {}, "source": "agui-wire.keep-alive", "more": 1});
    feed.end(&[agents_own, chunk("a"), finished()]).await;
    assert_eq!(reading.rest().await, [chunk("a"), finished()]);
    assert_eq!(
        node.read(&format!("{location}?after=2"), &[]).await,
        [finished()]
    );
}

async fn a_bad_count_or_method_is_refused(stores: Stores) {
    let node = Node::new(&stores, Options::default());
    let location = node.play(&[], "r", &short_run()).await;
    for after in [
        "4",
        "-1",
        "+1",
        "x",
        "",
        "1&after=2",
        "18446744073709551615",
        "18446744073709551616",
    ] {
        let answer = node.get(&format!("{location}?after={after}"), &[]).await;
        assert_eq!(answer.status(), 400, "{after}");
    }
    assert_eq!(
        node.get(&format!("{location}/cancel"), &[]).await.status(),
        405
    );
    assert_eq!(
        node.send("POST", &location, &[], &input("r"))
            .await
            .unwrap()
            .status(),
        405
    );
    for mistyped in ["/", "/cancel/", "/events"] {
        let path = format!("{location}{mistyped}");
        assert_eq!(node.get(&path, &[]).await.status(), 404, "{mistyped}");
    }
    assert!(!node.was_called());
}

#[tokio::test]
async fn what_is_not_a_run_passes_through() {
    let identity = http::HeaderName::from_static("x-user");
    let node = Node::new(
        &Stores::memory(),
        Options::default().with_identity_header(identity),
    );
    let upload = [
        ("content-type", "image/png"),
        ("x-user", "alice"),
        ("accept", "a/b"),
    ];
    for (method, uri, headers, body) in [
        ("GET", "/health?deep", &upload[2..], ""),
        ("OPTIONS", "/agent", &upload[2..], ""),
        ("POST", "/files", &upload[..], &*input("r")),
        ("POST", "/login", &upload[1..], r#"{"threadId":"t"}"#),
        ("POST", "/agent", &upload[1..], "{not JSON"),
    ] {
        let answer = node.send(method, uri, headers, body);
        let call = node.call().await;
        assert_eq!(
            (call.head.method.as_str(), &*call.head.uri.to_string()),
            (method, uri)
        );
        assert_eq!(
            (&*call.body, call.head.headers["accept"].as_bytes()),
            (body.as_bytes(), &b"a/b"[..])
        );
        call.answer(418, &[("set-cookie", "a=b")], "tea");
        let answer = answer.await.unwrap();
        assert_eq!((answer.status().as_u16(), answer.headers().len()), (418, 1));
        assert_eq!(text(answer).await, "tea");
    }
}

#[tokio::test]
async fn a_location_lies_under_the_agent_on_the_same_origin() {
    for (prefix, path, start) in [
        ("", "/", "/agui-runs/"),
        ("", "/v1/agent/?key=1", "/v1/agent/agui-runs/"),
        ("", "//example.test/", "/example.test/agui-runs/"),
        ("", "/\\example.test", "/%5Cexample.test/agui-runs/"),
        ("/api/", "/agent", "/api/agent/agui-runs/"),
    ] {
        let node = Node::new(
            &Stores::memory(),
            Options::default().with_path_prefix(prefix),
        );
        let answer = node.send("POST", path, &[], &input("r"));
        let _feed = node.call().await.stream(&[]);
        let location = location(&answer.await.unwrap());
        assert_eq!(
            location.strip_prefix(start).map(str::len),
            Some(32),
            "{location}"
        );
        let rejoined = node.get(location.trim_start_matches("/api"), &[]).await;
        assert_eq!(rejoined.headers()[RUN_LOCATION], location);
    }
}
