//! When connections are closed, on either side, and what that does to a request.

use std::time::Duration;

use agui_wire::client::{self, Client};
use tokio::io::AsyncReadExt;

use crate::support::*;

#[tokio::test]
async fn an_idle_client_is_closed_after_its_timeout() {
    let pair = Pair::start(&["--client-idle-timeout=50ms"]).await;
    let mut socket = pair.gateway.connect().await;
    let closed = tokio::time::timeout(std::time::Duration::from_secs(20), socket.read_u8());
    assert!(closed.await.expect("the default is longer").is_err());
}

#[tokio::test]
async fn an_unused_connection_is_given_up_before_the_upstream_closes_it() {
    for (flags, is_reused) in [(&[][..], false), (&["--upstream-idle-timeout=1h"], true)] {
        let pair = Pair::start(flags).await;
        let upstream = async {
            let mut call = pair.upstream.call().await;
            call.write("HTTP/1.1 204 X\r\n\r\n").await;
            call
        };
        let mut first = tokio::join!(pair.gateway.post(&[], INPUT), upstream).1;
        // gunicorn closes its own after two seconds.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        let was_reused = tokio::select! {
            _ = pair.gateway.post(&[], INPUT) => panic!("nothing has answered"),
            Ok(_) = first.socket.read_u8() => true,
            _ = pair.upstream.call() => false,
        };
        assert_eq!(was_reused, is_reused);
    }
}

/// On one thread, the server has closed the connection before hyper first looks at it.
#[tokio::test]
async fn a_request_that_was_never_written_can_be_retried() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client::new(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
    listener.set_nonblocking(true).unwrap();
    let input = client::input("Hi");
    let mut call = Box::pin(client.run(&input));
    assert!(futures_util::FutureExt::now_or_never(&mut call).is_none());
    listener.set_nonblocking(false).unwrap();
    let (mut socket, _) = listener.accept().unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();

    let error = soon(call).await.unwrap_err();
    let mut received = Vec::new();
    socket
        .set_read_timeout(Some(Duration::from_millis(200)))
        .unwrap();
    let _ = std::io::Read::read_to_end(&mut socket, &mut received);
    assert_eq!(
        (error.kind(), received.len()),
        (client::ErrorKind::Connect, 0),
        "{error:#}"
    );
}
