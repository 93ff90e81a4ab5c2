//! Our client against servers that misbehave.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use agui_wire::client::{self, Client, ErrorKind, Events};
use agui_wire::codec::Format;
use agui_wire::event::{
    JsonPatchOperation, Message, Pointer, TextMessageChunkEvent, TextMessageContentEvent,
};
use agui_wire::pipeline::{Ending, Pipeline, Thread};
use agui_wire::server::{Options, Run};
use agui_wire::{Event, Limits, Map};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tokio::io::AsyncWriteExt;

use crate::support::*;

/// `head` is the status, and perhaps header lines. The body ends with the connection.
async fn answering(head: &str, body: &[u8]) -> Client {
    let head = format!("HTTP/1.1 {}\r\n\r\n", head.replace('\n', "\r\n"));
    client(canned([head.as_bytes(), body].concat()).await)
}

async fn seen(head: &str, body: &[u8]) -> Seen {
    soon(call(&answering(head, body).await)).await
}

fn bytewise(format: Format, bytes: Bytes) -> Events {
    let pieces = (0..bytes.len()).map(move |at| Ok::<_, Infallible>(bytes.slice(at..=at)));
    Events::from_stream(format, stream::iter(pieces))
}

#[tokio::test]
async fn the_request_is_as_the_binding_says() {
    for (protobuf, accept) in [
        (true, format!("{EXACT}, {PROTOBUF}, {SSE}")),
        (false, SSE.into()),
    ] {
        let (listener, address) = listen().await;
        let client = client(address).with_protobuf(protobuf);
        let client = client.with_header("User-Agent", "mine").unwrap();
        let mut input = client::input("Hi");
        input
            .messages
            .push(Message::activity("a", "search", Map::default()));
        let server = async { read_request(&mut listener.accept().await.unwrap().0).await };
        let (request, _) = tokio::join!(server, client.run(&input));
        for line in [
            "POST / HTTP/1.1",
            "content-type: application/json",
            &format!("accept: {accept}"),
        ] {
            assert!(request.lines().any(|it| it == line), "{line} in {request}");
        }
        assert!(request.contains("user-agent: mine") && !request.contains("agui-wire/"));
        assert!(request.contains(r#""protocolVersion":"1.0""#) && !request.contains("activity"));
    }
}

#[tokio::test]
async fn the_content_type_picks_the_parser() {
    for (header, format) in [
        (
            "\ncontent-type: application/vnd.ag-ui.event+proto",
            Format::Frames,
        ),
        (
            "\nContent-Type: APPLICATION/vnd.ag-ui.event+proto ; charset=\"a,b\"",
            Format::Frames,
        ),
        (
            "\ncontent-type: text/event-stream;charset=utf-8",
            Format::Sse,
        ),
        ("\ncontent-type: text/plain", Format::Sse),
        ("", Format::Sse),
    ] {
        let seen = seen(&format!("200 OK{header}"), &encode(format, &short_run())).await;
        assert_eq!(seen.finished().events, short_run(), "{header}");
    }
}

#[tokio::test]
async fn what_is_not_a_run_is_never_a_success() {
    use ErrorKind::*;
    let sse = "200 OK\ncontent-type: text/event-stream";
    let protobuf = &format!("200 OK\ncontent-type: {PROTOBUF}");
    for (head, body, kind, words) in [
        (
            "502 Bad Gateway\ncontent-type: text/html",
            "<html>",
            Status,
            "502 Bad Gateway",
        ),
        (
            "422 No\ncontent-type: application/json",
            r#"{"detail":"no \u001b[2J"}"#,
            Status,
            r": no \u{1b}[2J",
        ),
        (
            "307 Go\nlocation: /agent/?key=1",
            "",
            Status,
            "points to /agent/, and",
        ),
        (
            "200 OK\ncontent-type: text/html; charset=utf-8",
            "<html>",
            NotAnEventStream,
            "HTML",
        ),
        (
            "200 OK\ncontent-type: application/json",
            r#"{"ok":true}"#,
            NotAnEventStream,
            "application/json",
        ),
        (
            "200 OK\ncontent-encoding: br",
            "?",
            NotAnEventStream,
            "`br`",
        ),
        ("204 No Content", "", Empty, "empty"),
        (sse, "", Empty, "empty"),
        (protobuf, "", Empty, "empty"),
        (sse, ": hello\n\n", Empty, "no event"),
        (sse, "data: [DONE]\n\n", Rejected, "[DONE]"),
        (
            sse,
            "data: {\"type\":\"STEP_STARTED\",\"stepName\":\"a\"}\n\n",
            Rejected,
            "RUN_STARTED",
        ),
        (protobuf, "data: {}\n\n", Rejected, "may be SSE"),
        (
            "200 OK\ncontent-encoding: gzip",
            "this is not gzip",
            Rejected,
            "gzip",
        ),
    ] {
        let error = seen(head, body.as_bytes()).await.failed(kind);
        assert!(error.to_string().contains(words), "{head}: {error}");
    }
}

#[tokio::test]
async fn a_refusal_keeps_its_head_and_body_and_shows_no_credential() {
    let body = br#"{"error":{"message":"bad key sk-0123456789"}}"#;
    let client = answering(
        "429 Slow\nretry-after: 7\ncontent-encoding: gzip",
        &[gzip(&body[..9]), gzip(&body[9..])].concat(),
    )
    .await;
    let client = client
        .with_header("authorization", "Bearer sk-0123456789")
        .unwrap();
    let error = call(&client).await.failed(ErrorKind::Status);
    assert_eq!(
        (error.status().unwrap().as_u16(), error.body()),
        (429, Some(&body[..]))
    );
    assert_eq!(error.headers().unwrap()["retry-after"], "7");
    let shown = format!("{error} {error:?} {client:?}");
    assert!(
        shown.contains("bad key [hidden]") && !shown.contains("sk-0"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_cut_at_any_byte_is_truncation_and_earlier_events_stand() {
    let run = short_run();
    for format in [Format::Frames, Format::Sse] {
        let whole = encode(format, &run);
        for cut in 1..whole.len() {
            let seen = drain(bytewise(format, whole.slice(..cut))).await;
            let complete = (1..=run.len()).filter(|&n| encode(format, &run[..n]).len() <= cut);
            assert_eq!(seen.events, run[..complete.count()]);
            seen.failed(ErrorKind::Truncated);
        }
    }
}

#[tokio::test]
async fn a_broken_connection_is_truncation() {
    let body = encode(Format::Sse, &short_run()[..3]);
    let seen = seen("200 OK\ncontent-length: 9999", &body).await;
    assert_eq!(seen.events.len(), 3);
    seen.failed(ErrorKind::Truncated);
}

#[tokio::test]
async fn gzip_is_read_in_members_and_checked_to_its_end() {
    let head = "200 OK\ncontent-encoding: gzip";
    let plain = encode(Format::Sse, &short_run());
    let members = [gzip(&plain[..100]), gzip(&plain[100..])].concat();
    assert_eq!(seen(head, &members).await.finished().events, short_run());
    (seen(head, &members[..members.len() - 3]).await).failed(ErrorKind::Truncated);

    // Nothing may follow the last member, but the events before it stand.
    let padded = seen(head, &[&members[..], b"\0\0"].concat()).await;
    assert_eq!(padded.events, short_run());
    padded.failed(ErrorKind::Rejected);

    // The trailer is a checksum and a length, of four bytes each.
    for from_end in [8, 4] {
        let mut damaged = members.clone();
        damaged[members.len() - from_end] ^= 1;
        seen(head, &damaged).await.failed(ErrorKind::Rejected);
    }
}

#[tokio::test]
async fn a_post_on_a_connection_that_dies_is_not_repeated() {
    let (listener, address) = listen().await;
    let client = client(address);
    let server = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        read_request(&mut socket).await;
        let body = encode(Format::Sse, &short_run());
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len());
        socket
            .write_all(&[head.as_bytes(), &body].concat())
            .await
            .unwrap();
        // The second run reuses the connection, which is when HTTP clients like to retry.
        read_request(&mut socket).await;
    };
    let calls = async {
        call(&client).await.finished();
        tokio::task::yield_now().await;
        call(&client).await.failed(ErrorKind::NoResponse);
    };
    soon(async { tokio::join!(server, calls) }).await;
    assert!(futures_util::FutureExt::now_or_never(listener.accept()).is_none());
}

#[tokio::test]
async fn silence_times_out_before_the_head_and_after_it() {
    let patience = Duration::from_millis(300);
    let (_listener, mute) = listen().await;
    call(&client(mute).with_idle_timeout(patience))
        .await
        .failed(ErrorKind::Timeout);

    let address = serve(Options::default(), |_, run: Run| async move {
        run.start().await?;
        pending().await
    });
    let client = client(address.await).with_idle_timeout(patience);
    let mut events = soon(async {
        loop {
            if let Ok(events) = client.run(&client::input("Hi")).await {
                break events;
            }
        }
    })
    .await;
    // The caller's own slowness is not the server's silence.
    tokio::time::sleep(2 * patience).await;
    events.next().await.unwrap().unwrap();
    soon(drain(events)).await.failed(ErrorKind::Timeout);
}

#[tokio::test]
async fn a_timeout_of_zero_is_none() {
    let address = serve(Options::default(), |request, run| async move {
        tokio::time::sleep(Duration::from_millis(20)).await;
        hello(request, run).await
    });
    let client = (client(address.await).with_idle_timeout(Duration::ZERO))
        .with_connect_timeout(Duration::ZERO);
    assert_eq!(soon(call(&client)).await.finished().tags(), HELLO);
}

#[test]
fn an_unusable_url_or_header_is_refused_without_being_repeated() {
    let urls = [
        "",
        "127.0.0.1:1",
        "/a",
        "ftp://127.0.0.1",
        "http://me:hunter2@127.0.0.1",
        "http://127.0.0.1:99999",
        "http://a b/?hunter2",
    ];
    let client = || Client::new("http://127.0.0.1:1/?hunter2").unwrap();
    assert!(!format!("{:?}", client()).contains("hunter2"));
    let headers = [
        client().with_header("a", "hunter2\r\nb: c"),
        client().with_header("hunter2 ", ""),
    ];
    for result in urls.map(Client::new).into_iter().chain(headers) {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn lent_and_owned_events_are_the_same() {
    let delta = |id, text| TextMessageContentEvent::new(id, text);
    let tagged = |text| delta("b", text).with_subagent_run_id("s");
    let run = [
        Event::run_started("t", "r"),
        Event::text_message_start("a"),
        agui_wire::event::TextMessageStartEvent::new("b")
            .with_subagent_run_id("s")
            .into(),
        delta("a", "a long one").with_raw_event(1).into(),
        tagged("x").into(),
        tagged("y").into(),
        delta("a", "").into(),
        Event::text_message_end("a"),
        Event::text_message_end("b"),
        Event::run_finished("t", "r"),
    ];
    let events = || bytewise(Format::Frames, encode(Format::Frames, &run));
    assert_eq!(drain(events()).await.finished().events, run);
    assert_eq!(events().try_collect::<Vec<_>>().await.unwrap(), run);
}

#[tokio::test]
async fn chunks_are_expanded_and_a_later_run_redeems_a_failed_one() {
    let chunk = TextMessageChunkEvent::new()
        .with_message_id("m")
        .with_delta("Hi");
    let run = [
        Event::run_error("first try"),
        Event::run_started("t", "r"),
        chunk.into(),
        Event::run_finished("t", "r"),
    ];
    let mut events = bytewise(Format::Sse, encode(Format::Sse, &run));
    let tags = (&mut events)
        .map_ok(|event| event.tag())
        .try_collect::<Vec<_>>();
    assert_eq!(tags.await.unwrap()[1..], HELLO);
    assert_eq!(events.ending(), Some(&Ending::Success));
}

#[tokio::test]
async fn the_pipeline_can_be_replaced() {
    let bytes = [&encode(Format::Sse, &short_run())[..], b"data: [DONE]\n\n"].concat();
    let lenient = Pipeline::new(Limits::default()).with_repairs();
    let events = bytewise(Format::Sse, bytes.into()).with_pipeline(lenient);
    assert_eq!(drain(events).await.finished().events, short_run());
}

#[tokio::test]
async fn a_thread_is_built_as_events_are_read_and_a_failed_patch_is_reported() {
    let response = respond(Options::default(), &[], |_, run: Run| async move {
        let early = run.say("Too early").await.unwrap_err();
        assert!(early.to_string().contains("`Run::start`"), "{early}");
        run.start().await?;
        run.state(&serde_json::json!({"total": 1})).await?;
        for key in ["totl", "total"] {
            let replace = JsonPatchOperation::replace(Pointer::ROOT.join(key), 2);
            run.patch_state([replace]).await?;
        }
        Ok(run.finish().await?)
    });
    let mut events = Events::from_response(response.await).await.unwrap();
    let mut thread = Thread::new("t", Limits::default());
    while events
        .next_into(&mut thread)
        .await
        .transpose()
        .unwrap()
        .is_some()
    {}
    assert_eq!(thread.state().to_string(), r#"{"total":2}"#);
    let warned = events.diagnostics().warnings().iter();
    assert!(warned.map(|it| it.position().event()).eq([Some(3)]));
}

#[tokio::test]
async fn an_event_that_the_thread_refuses_ends_the_stream() {
    let mut run = short_run().to_vec();
    run.insert(1, Event::state_snapshot("x".repeat(2_000)));
    let mut events = bytewise(Format::Sse, encode(Format::Sse, &run));
    let mut thread = Thread::new("t", Limits::default().with_max_retained_bytes(1_000));
    events.next_into(&mut thread).await.unwrap().unwrap();
    let error = events.next_into(&mut thread).await.unwrap().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Rejected), "{error}");
    assert!(events.next_into(&mut thread).await.is_none());
    assert!(events.ending().is_none());
}
