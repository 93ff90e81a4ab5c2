//! `--threads`. Threads themselves are tested with the library.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::process::Gateway;
use crate::resumable::assert_cancelled;
use crate::stores::Redis;
use crate::support::*;

const SNAPSHOT: &str = r#"{"type":"MESSAGES_SNAPSHOT","messages":[]}"#;

#[tokio::test]
async fn a_page_that_knows_only_its_thread_gets_the_run_and_stops_it() {
    for mode in ["--strict", "--resumable"] {
        let pair = Pair::start(&["--threads", mode]).await;
        let (response, call) = pair.open(ADA, &RUN[..2]).await;
        drop(response);
        let thread = r#"{"threadId":"t"}"#;
        let mut stream = Stream::of(pair.gateway.send("POST", "/connect", ADA, thread).await).await;
        stream.expect(&[STARTED, SNAPSHOT, OPENED]).await;
        assert_eq!(
            pair.gateway
                .send("POST", "/cancel", ADA, thread)
                .await
                .status(),
            202
        );
        assert_cancelled(&stream.rest().await);
        call.expect_hang_up().await;
        assert!(pair.upstream.is_left_alone().await);
    }
}

#[tokio::test]
async fn a_transparent_gateway_leaves_the_agents_own_routes_and_replaces_its_ids() {
    let pair = Pair::start(&["--threads"]).await;
    let (response, ()) = tokio::join!(
        pair.gateway
            .send("POST", "/orders/cancel", ADA, r#"{"order":1}"#),
        async {
            pair.upstream.call().await.answer(201, &[], "").await;
        }
    );
    assert_eq!(response.status(), 201);

    let sent = format!("event: a\nid: 7\ndata: {STARTED}\n\n");
    let run = location(
        &pair
            .exchange(ADA, (200, &[("content-type", SSE)]), sent)
            .await,
    );
    let rejoined = whole(pair.gateway.rejoin(&run, 0, ADA).await).await;
    assert_eq!(
        rejoined.body(),
        &format!("id: 1\nevent: a\ndata: {STARTED}\n\n")
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn approvals_that_race_on_two_gateways_act_once() {
    let (redis, upstream) = (Redis::start().await, Upstream::start().await);
    let flags = ["--threads", "--store", &redis.url()];
    let gateways = [
        Gateway::start(&upstream.url, &flags).await,
        Gateway::start(&upstream.url, &flags).await,
    ];
    let asking = |id: usize| {
        let outcome = json!({"type": "interrupt", "interrupts": [{"id": id.to_string(), "reason": "tool_call"}]});
        let finished =
            json!({"type": "RUN_FINISHED", "threadId": "t", "runId": "r", "outcome": outcome});
        sse(&[STARTED, &finished.to_string()])
    };
    tokio::join!(
        async { whole(gateways[0].post(ADA, INPUT).await).await },
        async {
            (upstream
                .call()
                .await
                .answer(200, &[("content-type", SSE)], asking(0)))
            .await;
        }
    );
    for round in 0..10 {
        let approve = async |tab: usize| {
            let resume = json!([{"interruptId": round.to_string(), "status": "resolved"}]);
            let input = json!({"threadId": "t", "runId": format!("{round}-{tab}"), "messages": [], "resume": resume});
            whole(gateways[tab % 2].post(ADA, &input.to_string()).await).await
        };
        let (responses, winner) = tokio::join!(join_all((0..10).map(approve)), async {
            let call = upstream.call().await;
            let input: Value = serde_json::from_slice(&call.body).unwrap();
            call.answer(200, &[("content-type", SSE)], asking(round + 1))
                .await;
            input["runId"].clone()
        });
        let (won, lost): (Vec<_>, Vec<_>) = responses.iter().partition(|it| it.status() == 200);
        assert_eq!(won.len(), 1);
        for response in lost {
            let problem: Value = serde_json::from_slice(response.body()).unwrap();
            assert_eq!(
                (&problem["status"], &problem["runId"]),
                (&json!(409), &winner)
            );
        }
        let connected = gateways[round % 2]
            .send("POST", "/connect", ADA, INPUT)
            .await;
        assert_eq!(location(&connected), location(won[0]));
    }
    assert!(upstream.is_left_alone().await);
}

#[cfg(unix)]
#[tokio::test]
async fn the_default_store_is_a_private_file_for_one_gateway() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let in_folder = || {
        let mut program = crate::process::program();
        program.current_dir(&folder).kill_on_drop(true);
        program.args([
            "gateway",
            "--listen=0",
            "--upstream=http://127.0.0.1:1",
            "--threads",
            "--single-user",
        ]);
        program
    };
    let first = crate::process::Process::start(&mut in_folder());
    first.says("listening on").await;
    assert!(folder.path().join("agui-wire.db").exists());
    for file in std::fs::read_dir(&folder).unwrap() {
        assert_eq!(
            file.unwrap().metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    let second = soon(in_folder().output()).await.unwrap();
    assert_eq!(second.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another process has it"));
}

/// The official client hangs up to stop, and then sends its own copy of the history.
#[tokio::test]
async fn the_agent_gets_no_call_without_a_result_after_a_stop() {
    let pair = Pair::start(&["--threads"]).await;
    let cut = [
        STARTED,
        r#"{"type":"TOOL_CALL_START","toolCallId":"c","toolCallName":"pay","parentMessageId":"a"}"#,
        r#"{"type":"TOOL_CALL_ARGS","toolCallId":"c","delta":"{\"to\":"}"#,
    ];
    let (response, call) = pair.open(&[], &cut).await;
    Stream::of(response).await.expect(&cut).await;
    call.expect_hang_up().await;

    let assistant = |arguments: &str| {
        let function = json!({"name": "pay", "arguments": arguments});
        json!({"id": "a", "role": "assistant", "own": 1, "toolCalls": [{"id": "c", "type": "function", "function": function}]})
    };
    let user = json!({"id": "u", "role": "user", "content": "é"});
    let input = json!({"threadId": "t", "runId": "next", "messages": [assistant("{\"to\":"), user], "state": 1.50});
    let input = input.to_string();
    let (_, sent) = tokio::join!(pair.gateway.post(&[], &input), async {
        let call = pair.upstream.call().await;
        let sent: Value = serde_json::from_slice(&call.body).unwrap();
        call.answer(422, &[], "").await;
        sent
    });
    let [first, result, last] = &sent["messages"].as_array().unwrap()[..] else {
        panic!("{sent}");
    };
    assert_eq!((first, last), (&assistant("{}"), &user));
    assert_eq!(
        (&result["role"], &result["toolCallId"]),
        (&json!("tool"), &json!("c"))
    );
    assert_eq!(sent["state"], 1.5);
}

#[tokio::test]
async fn last_event_id_hides_no_new_run_and_still_reaches_the_agent_for_an_old_one() {
    let pair = Pair::start(&["--threads"]).await;
    let (resuming, head) = ([ADA[0], ("last-event-id", "1")], [("content-type", SSE)]);
    let first = pair.exchange(&resuming, (200, &head), sse(&RUN)).await;
    let connected = pair.gateway.send("POST", "/connect", ADA, INPUT).await;
    assert_eq!(location(&connected), location(&first));
    let again = pair.exchange(&resuming, (200, &head), sse(&RUN[1..])).await;
    assert_eq!(again.body(), &sse(&RUN[1..]));
}
