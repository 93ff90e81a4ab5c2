//! Bodies that the gateway streams to the upstream, under short timeouts.

use std::time::Duration;

use agui_wire::client::Client;
use agui_wire::gateway::{Gateway, Options};
use agui_wire::server::{self, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::support::*;

const TIMEOUT: Duration = Duration::from_secs(1);

/// A client that has sent one byte of ten, and the upstream's side of that request.
async fn begin(upstream_timeout: Option<Duration>) -> (TcpStream, Call) {
    let (upstream, listener) = (
        Upstream::start().await,
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let client = Client::new(&upstream.url)
        .unwrap()
        .with_idle_timeout(upstream_timeout);
    let options =
        Options::default().with_server(server::Options::default().with_request_timeout(TIMEOUT));
    let mut socket = TcpStream::connect(listener.local_addr().unwrap())
        .await
        .unwrap();
    tokio::spawn(Server::new(Gateway::new(client, options)).serve(listener));
    let start =
        "POST / HTTP/1.1\r\nhost: a\r\ncontent-type: image/png\r\ncontent-length: 10\r\n\r\n.";
    socket.write_all(start.as_bytes()).await.unwrap();
    (socket, upstream.accept().await)
}

async fn read_until(socket: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(soon(socket.read_u8()).await.unwrap().into());
    }
    text
}

#[tokio::test]
async fn an_upload_that_stalls_gets_408_and_both_connections_are_closed() {
    let (mut socket, mut call) = begin(None).await;
    let mut answer = String::new();
    soon(socket.read_to_string(&mut answer)).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
    assert_eq!(call.socket.read_u8().await.unwrap(), b'.');
    call.expect_hang_up().await;
}

#[tokio::test]
async fn an_upload_that_keeps_moving_outlasts_both_timeouts() {
    let (mut socket, mut call) = begin(Some(TIMEOUT)).await;
    for _ in 0..9 {
        sleep(TIMEOUT / 5).await;
        socket.write_all(b".").await.unwrap();
    }
    call.read_body().await;
    call.answer(201, &[], "").await;
    assert!(read_until(&mut socket, "\r\n").await.contains("201"));
}

#[tokio::test]
async fn a_response_that_has_begun_outlasts_a_silent_upload() {
    let (mut socket, mut call) = begin(None).await;
    call.begin(200, &[]).await;
    sleep(TIMEOUT * 2).await;
    call.send("later").await;
    assert!(
        read_until(&mut socket, "later")
            .await
            .starts_with("HTTP/1.1 200")
    );
}
