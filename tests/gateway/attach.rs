//! `agui-wire run` with the location of a run.

use crate::process::program;
use crate::support::*;

#[tokio::test]
async fn run_attaches_to_a_location() {
    let pair = Pair::start(&["--resumable"]).await;
    let run = location(
        &pair
            .exchange(ADA, (200, &[("content-type", SSE)]), sse(&RUN))
            .await,
    );
    let url = format!("{}{run}", pair.gateway.url);
    let attach = async |more: &[&str]| {
        let arguments = ["run", &url, "-H", "Authorization: Bearer ada"];
        soon(program().args(arguments).args(more).output())
            .await
            .unwrap()
    };
    let output = attach(&[]).await;
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        RUN.join("\n") + "\n"
    );
    assert!(output.status.success());
    assert_eq!(attach(&["-m", "Hi"]).await.status.code(), Some(2));
}

#[tokio::test]
async fn run_counts_after_as_the_location_does() {
    let pair = Pair::start(&["--resumable"]).await;
    // The client makes two events of the chunk, and adds the message's end.
    let chunk = TOKEN.replace("CONTENT", "CHUNK");
    let stream = sse(&[STARTED, &chunk, &chunk, FINISHED]);
    let answer = pair.exchange(&[], (200, &[("content-type", SSE)]), stream);
    let url = format!("{}{}", pair.gateway.url, location(&answer.await));
    for (after, printed, status) in [
        ("2", &RUN[2..], 0),
        ("3", &RUN[3..], 0),
        ("4", &[], 0),
        ("5", &[], 1),
        ("x", &[], 2),
        ("1&after=2", &[], 2),
    ] {
        let url = format!("{url}?key=k&after={after}");
        let output = soon(program().args(["run", &url]).output()).await.unwrap();
        let lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
        assert_eq!(
            (&lines[..], output.status.code()),
            (printed, Some(status)),
            "{after}"
        );
    }
}

#[tokio::test]
async fn run_does_not_keep_rejoining_a_run_whose_agent_stopped_early() {
    let pair = Pair::start(&["--resumable"]).await;
    for (sent, cause) in [(&RUN[..2], "ends inside the run"), (&[], "is empty")] {
        let arguments = ["run", &pair.gateway.url, "-mHi", "--rejoin-timeout=1h"];
        let upstream = async {
            let call = pair.upstream.call().await;
            call.answer(200, &[("content-type", SSE)], sse(sent)).await;
        };
        let (output, ()) = tokio::join!(soon(program().args(arguments).output()), upstream);
        let output = output.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains(cause), "{said}");
        assert_eq!(output.status.code(), Some(1));
    }
}
