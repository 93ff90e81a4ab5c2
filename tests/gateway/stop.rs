//! Which resumable runs go on when their client hangs up.

use agui_wire::client::{self, Client};
use tokio::io::AsyncWriteExt;

use crate::resumable::assert_cancelled;
use crate::support::*;

#[tokio::test]
async fn hanging_up_cancels_a_run_whose_client_did_not_ask() {
    for flags in [&["--resumable"][..], &["--resumable", "--strict"]] {
        for head in [
            ("accept", SSE),
            ("accept", PROTOBUF),
            ("accept", "*/*"),
            ("accept", &format!("{EXACT};q=0, {SSE}")),
            ("prefer", "wait=5, not-resumable"),
            ("prefer", "resumable=no"),
        ] {
            let pair = Pair::start(flags).await;
            let ours = [head, ("accept", EXACT)];
            let head = &ours[..if head.1 == "resumable=no" { 2 } else { 1 }];
            let (response, call) = pair.open(head, &RUN[..2]).await;
            let run = location(&response);
            Stream::of(response).await.expect(&RUN[..2]).await;
            call.expect_hang_up().await;
            assert_cancelled(&events(pair.gateway.rejoin(&run, 2, &[]).await).await);
        }
    }
}

#[tokio::test]
async fn hanging_up_before_the_answer_cancels_too() {
    let pair = Pair::start(&["--resumable"]).await;
    let mut socket = pair.gateway.connect().await;
    let length = INPUT.len();
    let request = format!("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n\r\n{INPUT}");
    socket.write_all(request.as_bytes()).await.unwrap();
    let call = pair.upstream.call().await;
    drop(socket);
    call.expect_hang_up().await;
}

#[tokio::test]
async fn a_run_goes_on_if_its_client_asked() {
    for (head, passed_on) in [
        (("prefer", "resumable"), &[][..]),
        (("prefer", "wait=5, Resumable"), &["wait=5"]),
        (("prefer", "respond-async"), &[]),
        (("accept", &format!("{EXACT}, {SSE}")), &[]),
    ] {
        let pair = Pair::start(&["--resumable", "--admin-listen=0"]).await;
        let (response, mut call) = pair.open(&[head], &RUN[..2]).await;
        // An agent that is resumable itself must stop when the gateway hangs up.
        assert_eq!(call.header("prefer"), passed_on);
        assert!(!call.head.contains(EXACT));
        let run = location(&response);
        drop(response);
        await_no_reader(&pair).await;
        call.send(sse(&RUN[2..])).await;
        call.end().await;
        assert_eq!(
            events(pair.gateway.rejoin(&run, 0, &[]).await).await,
            values(&RUN)
        );
    }
}

#[tokio::test]
async fn a_reader_that_did_not_start_a_run_leaves_it_going() {
    let pair = Pair::start(&["--resumable", "--admin-listen=0"]).await;
    let (first, mut call) = pair.open(&[], &RUN[..2]).await;
    drop(pair.gateway.rejoin(&location(&first), 0, &[]).await);
    drop(pair.gateway.post(&[], INPUT).await);
    await_readers(&pair, 1).await;
    call.send(sse(&RUN[2..])).await;
    call.end().await;
    assert_eq!(events(first).await, values(&RUN));
}

#[tokio::test]
async fn our_client_asks_on_sse_too() {
    let pair = Pair::start(&["--resumable", "--admin-listen=0"]).await;
    let client = Client::new(&pair.gateway.url).unwrap().with_protobuf(false);
    let mut input = client::input("Hello");
    (input.thread_id, input.run_id) = ("t".into(), "r".into());
    let (started, mut call) = tokio::join!(client.run(&input), async {
        let mut call = pair.upstream.call().await;
        call.begin(200, &[("content-type", SSE)]).await;
        call
    });
    let run = started.unwrap().location().unwrap().to_owned();
    await_no_reader(&pair).await;
    call.send(sse(&RUN)).await;
    call.end().await;
    assert_eq!(
        events(pair.gateway.rejoin(&run, 0, &[]).await).await,
        values(&RUN)
    );
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_before_the_answer_cancels_the_run() {
    let pair = Pair::start(&["--resumable"]).await;
    let mut program = crate::process::program();
    let mut run = crate::process::Process::start(program.args(["run", &pair.gateway.url]));
    let mut call = pair.upstream.call().await;
    run.signal("INT").await;
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    call.begin(200, &[("content-type", SSE)]).await;
    call.expect_hang_up().await;
    assert_eq!(run.exit().await.code(), Some(1));
}

async fn await_no_reader(pair: &Pair) {
    await_readers(pair, 0).await;
}

async fn await_readers(pair: &Pair, count: usize) {
    let line = format!("\nagui_gateway_readers {count}\n");
    eventually(async || pair.gateway.admin("/metrics").await.1.contains(&line)).await;
}
