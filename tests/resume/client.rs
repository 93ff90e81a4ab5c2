//! When our client rejoins and when it does not, against scripted responses.

use std::error::Error as _;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agui_wire::client::{self, Client, ErrorKind};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::support::{chunk, finished, soon, started};

const LOCATION: &str = "/agui-runs/secret-handle";

type Requests = Arc<Mutex<Vec<String>>>;

/// A response that ends cleanly when its connection closes.
fn stream(location: &str, events: &[Value], rest: &str) -> String {
    let events: String = events.iter().map(|it| format!("data: {it}\n\n")).collect();
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close";
    format!("{head}\r\nagui-run-location: {location}\r\n\r\n{events}{rest}")
}

fn refusal(status: u16) -> String {
    format!("HTTP/1.1 {status} No\r\nconnection: close\r\n\r\nnothing at {LOCATION}")
}

/// Gives each response in turn, and the last from then on. One that ends in `:` stays open.
async fn serve(script: impl FnOnce(&str) -> Vec<String>) -> (Client, Requests) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let (script, requests) = (script(&origin), Requests::default());
    let seen = requests.clone();
    tokio::spawn(async move {
        for response in script
            .iter()
            .chain(std::iter::repeat(script.last().unwrap()))
        {
            let (mut socket, mut head) = (listener.accept().await.unwrap().0, String::new());
            while !head.ends_with("\r\n\r\n") {
                head.push(socket.read_u8().await.unwrap().into());
            }
            assert!(head.contains("authorization: key"), "{head}");
            seen.lock()
                .unwrap()
                .push(head.split(" HTTP").next().unwrap().into());
            let _ = socket.write_all(response.as_bytes()).await;
            if !response.ends_with(':') {
                let _ = socket.shutdown().await;
            }
            tokio::spawn(async move { socket.read_to_end(&mut Vec::new()).await });
        }
    });
    let client = Client::new(&origin)
        .unwrap()
        .with_header("authorization", "key");
    (client.unwrap(), requests)
}

/// The text that arrived, and the error after it.
async fn read(client: &Client) -> (String, Option<client::Error>) {
    let (mut events, mut text) = (
        client.run(&client::input("Hi")).await.unwrap(),
        String::new(),
    );
    loop {
        match soon(events.next()).await {
            Some(Ok(agui_wire::Event::TextMessageContent(content))) => text += &content.delta,
            Some(Ok(_)) => {}
            last => return (text, last.and_then(Result::err)),
        }
    }
}

#[tokio::test]
async fn it_rejoins_through_clean_ends_and_passing_refusals() {
    let (client, requests) = serve(|origin| {
        vec![
            stream(&format!("{origin}{LOCATION}"), &[], ""),
            stream("", &[started(), chunk("a")], "data: {\"type\""),
            refusal(502),
            String::new(),
            stream("", &[chunk("b")], ""),
            stream("", &[finished()], ""),
        ]
    })
    .await;
    let (text, error) = read(&client).await;
    assert!(text == "ab" && error.is_none(), "{text} {error:?}");
    let rejoins = [0, 2, 2, 2, 3].map(|after| format!("GET {LOCATION}?after={after}"));
    assert_eq!(requests.lock().unwrap()[1..], rejoins);
}

#[tokio::test]
async fn it_ignores_a_location_on_another_origin() {
    let mut other = String::new();
    let (_, other_requests) = serve(|origin| {
        other = origin.into();
        vec![refusal(404)]
    })
    .await;
    for location in [
        format!("{other}/r"),
        format!("{}/r", &other["http:".len()..]),
        "r".into(),
    ] {
        let (client, requests) = serve(|_| vec![stream(&location, &[started()], "")]).await;
        assert_eq!(read(&client).await.1.unwrap().kind(), ErrorKind::Truncated);
        assert_eq!(
            client.cancel(&location).await.unwrap_err().kind(),
            ErrorKind::InvalidRequest
        );
        assert_eq!(*requests.lock().unwrap(), ["POST /"]);
    }
    assert!(other_requests.lock().unwrap().is_empty());
}

#[tokio::test]
async fn it_stops_at_a_final_refusal_and_does_not_show_the_handle() {
    let (client, requests) =
        serve(|_| vec![stream(LOCATION, &[started(), chunk("a")], ""), refusal(404)]).await;
    let (text, error) = read(&client).await;
    let error = error.unwrap();
    assert_eq!((&*text, error.kind()), ("a", ErrorKind::Truncated));
    assert!(error.source().unwrap().to_string().contains("404"));
    assert!(!format!("{error:?}").contains("secret-handle"));
    assert_eq!(requests.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn it_backs_off_and_gives_up() {
    for useless in [refusal(503), stream("", &[], "")] {
        let (client, requests) = serve(|_| vec![stream(LOCATION, &[started()], ""), useless]).await;
        let (_, error) = read(&client.with_rejoin_timeout(Duration::from_millis(800))).await;
        assert_eq!(error.unwrap().kind(), ErrorKind::Truncated);
        let count = requests.lock().unwrap().len();
        assert!((2..=8).contains(&count), "{count}");
    }
}

#[tokio::test]
async fn it_does_not_rejoin_a_stream_that_is_wrong_and_numbers_events_across_responses() {
    let (client, requests) = serve(|_| {
        vec![
            stream(LOCATION, &[started(), chunk("a")], ""),
            stream("", &[started()], ""),
        ]
    })
    .await;
    let error = read(&client).await.1.unwrap();
    assert_eq!(error.kind(), ErrorKind::Rejected);
    assert_eq!(error.protocol_error().unwrap().position().event(), Some(3));
    assert_eq!(requests.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn it_rejoins_after_a_silence_until_a_new_connection_is_silent_too() {
    let mute = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n1;:";
    let (client, requests) = serve(|_| {
        vec![
            stream(LOCATION, &[started()], ":"),
            stream("", &[chunk("a")], ":"),
            mute.into(),
        ]
    })
    .await;
    let (text, error) = read(&client.with_idle_timeout(Duration::from_millis(500))).await;
    assert_eq!((&*text, error.unwrap().kind()), ("a", ErrorKind::Timeout));
    assert_eq!(requests.lock().unwrap().len(), 3);
}
