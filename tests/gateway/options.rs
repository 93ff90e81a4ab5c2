//! The command line and the environment, and what is said of them at the start.

use crate::process::{Gateway, program};
use crate::support::*;

#[tokio::test]
async fn wrong_usage_is_refused_without_showing_credentials() {
    for flags in [
        &[][..],
        &["--upstream", "localhost:1"],
        &["--upstream", "http://127.0.0.1:1", "--identity-header=a"],
        &[
            "--upstream",
            "http://127.0.0.1:1",
            "--store=sql://:hunter2@a",
        ],
        &["--upstream", "http://me:hunter2@127.0.0.1:1"],
        &["--upstream", "http://127.0.0.1:1", "--admin-listen", "x"],
        &["--upstream=http://127.0.0.1:1", "--resumable", "--lease=0"],
    ] {
        let output = soon(program().arg("gateway").args(flags).output()).await;
        let output = output.unwrap();
        assert_eq!(output.status.code(), Some(2), "{flags:?}");
        assert!(!String::from_utf8_lossy(&output.stderr).contains("hunter2"));
    }
}

#[tokio::test]
async fn a_store_that_will_not_be_used_is_reported_at_the_start() {
    // It answers no command.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    for (flags, warning) in [
        (&[][..], "no effect without --resumable"),
        (&["--resumable"], "runs get 503"),
    ] {
        let mut program = program();
        program.env("AGUI_WIRE_STORE", format!("redis://{address}"));
        let gateway = Gateway::start_as(&mut program, &format!("http://{address}"), flags).await;
        gateway.process.says(warning).await;
        assert!(gateway.process.log().starts_with("listening on"));
    }
}

#[tokio::test]
async fn every_option_comes_from_the_environment_and_a_flag_wins() {
    let (upstream, mut command) = (Upstream::start().await, program());
    command.envs([
        ("AGUI_WIRE_UPSTREAM", "http://127.0.0.1:1"),
        ("AGUI_WIRE_RESUMABLE", "1"),
        ("AGUI_WIRE_TRANSPARENT", "true"),
        ("AGUI_WIRE_MAX_RUNS", "1"),
        ("AGUI_WIRE_LEASE", ""),
        ("AGUI_WIRE_FORWARDED_HEADERS", ""),
        ("AGUI_WIRE_PRESERVE_HOST", "false"),
        ("AGUI_WIRE_MAX_DEPTH", "x"),
        ("AGUI_WIRE_MAX_EVENT_SIZE", "1kB"),
    ]);
    let gateway =
        Gateway::start_as(&mut command, &upstream.url, &["--max-depth=9", "--strict"]).await;
    let pair = Pair::of(upstream, gateway);
    fails_after(
        &pair.relay(SSE, sse(&[TOKEN])).await,
        &[],
        "upstream_malformed",
    );
    let full = pair
        .gateway
        .post(&[], &INPUT.replace("\"r\"", "\"other\""))
        .await;
    assert_eq!(
        (full.status().as_u16(), lines(&full, "retry-after")),
        (503, vec!["5"])
    );
    assert_eq!(
        pair.gateway.post(&[], &" ".repeat(2000)).await.status(),
        413
    );
}
