//! Real clients and agents.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;

use super::{NONE, failed, skipped, untested, warned};
use crate::parity::report;
use crate::support::*;

/// A server, until it is dropped.
struct Listening(Child, String);

impl Listening {
    fn start(command: &mut Command) -> Self {
        let mut child = (command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()).unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let url = log.find_map(|line| {
            Some(
                line.split_once(" on http://")?
                    .1
                    .split(' ')
                    .next()?
                    .to_owned(),
            )
        });
        thread::spawn(move || log.count());
        Self(child, format!("http://{}/", url.expect("it listens")))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The checks that warn, directly and through the gateway, where all must pass.
fn warnings_for(module: &str) -> [Vec<String>; 2] {
    let mut uvicorn = Command::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/interop/.venv/bin/python"
    ));
    uvicorn.args(["-B", "-m", "uvicorn", "--port=0", &format!("{module}:app")]);
    let agent = Listening::start(uvicorn.current_dir("examples/python"));
    let gateway = Listening::start(&mut command(&[
        "gateway",
        "--listen=0",
        "--strict",
        "--upstream",
        &agent.1,
    ]));
    thread::scope(|scope| {
        let direct = scope.spawn(|| report(run(&["conform", "--json", &agent.1], ""), 0));
        let through = report(
            run(&["conform", "--json", "--require-protobuf", &gateway.1], ""),
            0,
        );
        let direct = direct.join().unwrap();
        assert_eq!((untested(&direct).len(), untested(&through)), (14, vec![]));
        [warned(&direct), warned(&through)]
    })
}

#[test]
#[ignore = "needs Python and its packages"]
fn pydantic_ai_conforms_and_gains_protobuf_from_the_gateway() {
    assert_eq!(warnings_for("pydantic_agent"), [NONE, NONE]);
}

#[test]
#[ignore = "needs Python and its packages"]
fn langgraph_conforms_and_gains_protobuf_from_the_gateway() {
    let [direct, through] = warnings_for("langgraph_agent");
    // As was usual before 1.0, it refuses an unknown part, has no version, and asks by a CUSTOM event.
    let (part, interrupts) = ("input/unknown-part", "events/interrupts");
    assert_eq!(direct, [part, "sse/version", interrupts]);
    assert_eq!(
        through,
        [part, "sse/version", "protobuf/version", interrupts]
    );
}

#[test]
#[ignore = "needs Node and the official packages"]
fn an_agent_on_the_official_encoder_conforms() {
    let agent = Listening::start(Command::new("node").arg("interop/conform/server.mjs"));
    let report = report(
        run(&["conform", "--json", "--require-protobuf", &agent.1], ""),
        0,
    );
    assert_eq!(untested(&report), NONE);
    assert_eq!(warned(&report), ["input/unknown-part"]);
}

#[test]
#[ignore = "needs Node and the official packages"]
fn the_official_client_fails_only_what_is_known() {
    let known = "--known-failures=interop/conform/known-failures.txt";
    let args = [
        "conform",
        "--client",
        "--json",
        known,
        "--",
        "node",
        "interop/conform/client.mjs",
    ];
    let report = report(run(&args, ""), 0);
    assert_eq!([skipped(&report), warned(&report)], [NONE, NONE]);
}

/// This shows that the pieces of a body really reach a client one by one.
#[test]
#[ignore = "needs Node"]
fn a_client_that_decodes_each_read_alone_fails_inside_a_character() {
    let script = r#"
        const body = JSON.stringify({ threadId: "t", runId: "r", messages: [] });
        const headers = { "content-type": "application/json", accept: "text/event-stream" };
        let text = "";
        for await (const read of (await fetch(process.argv[1], { method: "POST", headers, body })).body) {
          text += new TextDecoder().decode(read);
        }
        console.log(text.replaceAll("data: ", ""));"#;
    let options = [
        "conform",
        "--client",
        "--json",
        "--filter=sse/plain",
        "--filter=sse/split-in-",
    ];
    let command = ["--", "node", "--input-type=module", "--eval", script];
    let report = report(run(&[&options[..], &command].concat(), ""), 1);
    assert_eq!(failed(&report), ["sse/split-in-character"]);
}
