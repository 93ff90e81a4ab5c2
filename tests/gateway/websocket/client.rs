//! Our client and `run`, with `ws` and `wss` URLs.

use std::time::Duration;

use agui_wire::client::{self, Client, ErrorKind, Events};
use tokio::io::copy_bidirectional;
use tokio::net::TcpListener;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;

use super::*;
use crate::deployment::Secured;
use crate::process::{Process, program};
use crate::resumable::assert_cancelled;

async fn run(client: &Client) -> Result<Events, client::Error> {
    soon(client.run(&client::input("Hello"))).await
}

async fn rest(events: &mut Events) -> (Vec<Value>, Option<client::Error>) {
    let mut seen = Vec::new();
    loop {
        match soon(events.next()).await {
            Some(Ok(event)) => seen.push(serde_json::to_value(event).unwrap()),
            end => return (seen, end.and_then(Result::err)),
        }
    }
}

#[tokio::test]
async fn run_reads_from_serve_what_it_reads_over_http() {
    let recording = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/corpus/traces/pydanticai-tools.sse"
    );
    let served = Process::start(program().args(["serve", recording, "--listen=0", "--websocket"]));
    let url = served.says("listening on").await;
    let tls = Secured::start(url.trim_start_matches("http://").parse().unwrap()).await;
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, INPUT).unwrap();
    let printed = async |url: &str, flags: &[&str]| {
        let mut program = tls.trusted_by();
        program
            .args(["run", url, "--input"])
            .arg(input.path())
            .args(flags);
        let output = soon(program.output()).await.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    for flags in [&[][..], &["--sse"]] {
        let expected = printed(&url, flags).await;
        assert!(expected.lines().count() > 100);
        assert_eq!(printed(&ws(&url, "/ws"), flags).await, expected);
        let secure = format!("wss://{}/agent/ws", tls.address);
        assert_eq!(printed(&secure, flags).await, expected);
    }
}

#[tokio::test]
async fn a_refusal_is_an_error_with_its_status() {
    let pair = pair(&["--max-event-size=1000"]).await;
    let client = Client::new(&ws(&pair.gateway.url, "/ws")).unwrap();
    let (error, ()) = tokio::join!(run(&client), async {
        pair.upstream
            .call()
            .await
            .answer(401, &[], "Sign in.")
            .await;
    });
    let message = "the server answered 401 Unauthorized: Sign in.";
    assert_eq!(error.unwrap_err().to_string(), message);

    let error = client
        .run(&client::input("a".repeat(2000)))
        .await
        .unwrap_err();
    assert_eq!(error.status().unwrap(), 413);
    let foreign = client.with_header("origin", "https://other.test").unwrap();
    assert_eq!(run(&foreign).await.unwrap_err().status().unwrap(), 403);
}

#[tokio::test]
async fn a_resumable_run_is_rejoined_when_its_socket_breaks_and_can_be_cancelled() {
    let pair = pair(&["--resumable"]).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}/chat/ws", listener.local_addr().unwrap());
    let gateway = pair.gateway.url.replace("http://", "");
    let (accepted, mut connections) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let mut far = TcpStream::connect(&gateway).await.unwrap();
            let copy = tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
            let _ = accepted.send(copy);
        }
    });
    let client = Client::new(&url)
        .unwrap()
        .with_header(ADA[0].0, ADA[0].1)
        .unwrap();
    let (events, mut call) = tokio::join!(run(&client), answered(&pair, &RUN[..1]));
    let mut events = events.unwrap();
    assert_eq!(events.next().await.unwrap().unwrap().tag(), "RUN_STARTED");

    let socket = connections.recv().await.unwrap();
    socket.abort();
    socket.await.unwrap_err();
    call.send(sse(&[OPENED])).await;
    assert_eq!(
        events.next().await.unwrap().unwrap().tag(),
        "TEXT_MESSAGE_START"
    );
    assert_eq!(events.rejoins(), 1);
    client.cancel(events.location().unwrap()).await.unwrap();
    assert_cancelled(&rest(&mut events).await.0);
}

#[tokio::test]
async fn pings_hold_off_the_idle_timeout() {
    for (keep_alive, error) in [("50ms", None), ("0", Some(ErrorKind::Timeout))] {
        let pair = pair(&["--keep-alive", keep_alive]).await;
        let client = Client::new(&ws(&pair.gateway.url, "/ws")).unwrap();
        let client = client.with_idle_timeout(Duration::from_secs(2));
        let read = async { rest(&mut run(&client).await.unwrap()).await.1 };
        let (seen, ()) = tokio::join!(read, async {
            let mut call = answered(&pair, &RUN[..2]).await;
            tokio::time::sleep(Duration::from_secs(4)).await;
            call.send(sse(&RUN[2..])).await;
            call.end().await;
        });
        assert_eq!(seen.map(|it| it.kind()), error);
    }
}

/// What our client makes of a server that knows no subprotocol, sends these and keeps its socket open.
async fn from_plain_server(messages: Vec<Message>) -> (Vec<Value>, Option<client::Error>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(&format!("ws://{}", listener.local_addr().unwrap())).unwrap();
    tokio::spawn(async move {
        let connection = listener.accept().await.unwrap().0;
        let mut socket = tokio_tungstenite::accept_async(connection).await.unwrap();
        assert!(socket.next().await.unwrap().unwrap().is_text());
        for message in messages {
            socket.send(message).await.unwrap();
        }
        while let Some(Ok(_)) = socket.next().await {}
    });
    match run(&client).await {
        Ok(mut events) => rest(&mut events).await,
        Err(error) => (Vec::new(), Some(error)),
    }
}

#[tokio::test]
async fn without_notices_a_run_ends_at_its_last_event() {
    let binary = |event: &str| Message::binary(Event::from_json(event).unwrap().encode_to_vec());
    let on_lines = |event: &str| Message::text(event.replace(',', ",\r\n\n"));
    for messages in [RUN.map(Message::text), RUN.map(on_lines), RUN.map(binary)] {
        let (seen, error) = from_plain_server(messages.into()).await;
        assert_eq!((seen, error.map(|it| it.kind())), (values(&RUN), None));
    }

    let close = Message::Close(Some(CloseFrame {
        code: 1011.into(),
        reason: "Oh\x1b[2J".into(),
    }));
    for (messages, kind, words) in [
        (
            vec![STARTED.into(), close.clone()],
            ErrorKind::Truncated,
            "1011: Oh",
        ),
        (vec![close], ErrorKind::NoResponse, "1011: Oh"),
        (
            vec![STARTED.into(), binary(OPENED)],
            ErrorKind::Rejected,
            "both text and binary",
        ),
    ] {
        let count = messages.len() - 1;
        let (seen, error) = from_plain_server(messages).await;
        let (error, seen) = (error.unwrap(), seen.len());
        assert_eq!((seen, error.kind()), (count, kind));
        assert!(
            error.to_string().contains(words) && !error.to_string().contains('\x1b'),
            "{error}"
        );
    }
}
