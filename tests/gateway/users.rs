//! How the gateway learns who a user is, and what it does while it cannot.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::process::{Gateway, program};
use crate::support::*;

const NAMES_ADA: Headers<'_> = &[("agui-user", "ada")];

/// A gateway, its agent, and the application that names its users.
struct Trio {
    pair: Pair,
    application: Upstream,
}

impl Trio {
    async fn start(flags: &[&str]) -> Self {
        let application = Upstream::start().await;
        let url = format!("--auth-url={}/auth?realm=a", application.url);
        let pair = Pair::start(&[&[&*url], flags].concat()).await;
        Self { pair, application }
    }

    /// Does something for which the application is asked once, and answers so.
    async fn answering<T>(
        &self,
        status: u16,
        head: Headers<'_>,
        work: impl Future<Output = T>,
    ) -> T {
        let answer = async {
            self.application
                .call()
                .await
                .answer(status, head, "no")
                .await
        };
        tokio::join!(work, answer).0
    }

    async fn a_run_of_ada(&self) -> String {
        let run = self
            .pair
            .exchange(ADA, (200, &[("content-type", SSE)]), sse(&RUN));
        location(&self.answering(200, NAMES_ADA, run).await)
    }

    /// The statuses of a rejoin, a connect and both cancels.
    async fn statuses(&self, run: &str, status: u16, head: Headers<'_>) -> Vec<u16> {
        let (json, cancel) = (
            [("content-type", "application/json")],
            format!("{run}/cancel"),
        );
        let mut statuses = Vec::new();
        for (method, path, body) in [
            ("GET", run, ""),
            ("POST", &cancel, ""),
            ("POST", "/connect", INPUT),
            ("POST", "/cancel", INPUT),
        ] {
            let sent = self.pair.gateway.send(method, path, &json, body);
            statuses.push(self.answering(status, head, sent).await.status().as_u16());
        }
        statuses
    }
}

#[tokio::test]
async fn a_store_does_not_start_without_a_way_to_name_the_user() {
    for flag in [
        "--resumable",
        "--store=memory",
        "--threads",
        "--webhook=http://127.0.0.1:1",
    ] {
        let mut program = program();
        program.env(
            "AGUI_WIRE_WEBHOOK_SECRET",
            format!("whsec_{}", "abcd".repeat(8)),
        );
        let program = program.args([
            "gateway",
            "--listen=0",
            "--upstream=http://127.0.0.1:1",
            flag,
        ]);
        let output = soon(program.kill_on_drop(true).output()).await.unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{message}");
        for cure in [
            "--auth-url",
            "--identity-header",
            "--identity-cookie",
            "--single-user",
        ] {
            assert!(message.contains(cure), "{message}");
        }
    }
}

#[tokio::test]
async fn the_application_gets_the_clients_headers_and_the_agent_gets_the_user() {
    for (flags, header) in [
        (&["--resumable"][..], "agui-user"),
        (&[], "agui-user"),
        (&["--resumable", "--identity-header=X-Who"], "x-who"),
    ] {
        let trio = Trio::start(flags).await;
        let underscored = header.replace('-', "_");
        let sent = [
            ADA[0],
            ("cookie", "a=1"),
            (header, "bob"),
            (&underscored, "bob"),
            ("x-forwarded-uri", "/public"),
        ];
        tokio::join!(
            trio.pair.gateway.send("POST", "/chat?v=2", &sent, INPUT),
            async {
                let asked = trio.application.call().await;
                assert_eq!(asked.line(), "GET /auth?realm=a HTTP/1.1");
                assert_eq!(asked.header("authorization"), ["Bearer ada"]);
                assert_eq!(asked.header("cookie"), ["a=1"]);
                assert_eq!(asked.header("x-forwarded-method"), ["POST"]);
                assert_eq!(asked.header("x-forwarded-uri"), ["/chat?v=2"]);
                assert!(asked.body.is_empty() && !asked.head.contains("bob"));
                asked.answer(200, &[(header, "ada")], "").await;

                let call = trio.pair.upstream.call().await;
                assert_eq!(call.header(header), ["ada"]);
                assert!(!call.head.contains("bob"), "{}", call.head);
                call.answer(200, &[("content-type", SSE)], sse(&RUN)).await;
            }
        );
    }
}

#[tokio::test]
async fn each_request_for_a_stored_run_is_authenticated() {
    let trio = Trio::start(&["--threads", "--store=memory"]).await;
    let run = trio.a_run_of_ada().await;
    assert_eq!(
        trio.statuses(&run, 200, NAMES_ADA).await,
        [200, 202, 200, 202]
    );
    let refreshed = trio
        .pair
        .gateway
        .post(&[("authorization", "Bearer new")], INPUT);
    assert_eq!(
        location(&trio.answering(204, NAMES_ADA, refreshed).await),
        run
    );

    for (status, head, expected) in [
        (200, &[("agui-user", "bob")][..], 404),
        (401, NAMES_ADA, 401),
        (403, &[], 403),
        (302, &[("location", "/login")], 302),
        (500, NAMES_ADA, 503),
        (200, &[], 503),
        (200, &[("agui-user", "")], 503),
        (200, &[("agui-user", "ada"), ("agui-user", "bob")], 503),
    ] {
        assert_eq!(trio.statuses(&run, status, head).await, [expected; 4]);
    }
    let challenge = [("www-authenticate", "Bearer"), ("set-cookie", "id=")];
    let replay = async { whole(trio.pair.gateway.post(ADA, INPUT).await).await };
    let refusal = trio.answering(401, &challenge, replay).await;
    assert_eq!(
        (refusal.status().as_u16(), &refusal.body()[..]),
        (401, &b"no"[..])
    );
    for (name, value) in challenge {
        assert_eq!(lines(&refusal, name), [value]);
    }
    assert!(trio.pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn names_that_are_not_utf_8_stay_apart() {
    let trio = Trio::start(&["--resumable"]).await;
    let named = async |name: u8| {
        let head = b"HTTP/1.1 204 X\r\nconnection: close\r\nagui-user: ren";
        let mut asked = trio.application.call().await;
        asked.write([head, &[name][..], b"\r\n\r\n"].concat()).await;
    };
    let run = trio
        .pair
        .exchange(&[], (200, &[("content-type", SSE)]), sse(&RUN));
    let run = location(&tokio::join!(run, named(0xe9)).0);
    for (name, status) in [(0xe9, 200), (0xe8, 404)] {
        let rejoined = tokio::join!(trio.pair.gateway.rejoin(&run, 0, &[]), named(name));
        assert_eq!(rejoined.0.status(), status);
    }
}

#[tokio::test]
async fn nothing_is_served_while_the_application_is_slow_or_down() {
    let trio = Trio::start(&["--resumable"]).await;
    let run = trio.a_run_of_ada().await;
    let Trio { pair, application } = trio;
    let (slow, _unanswered) = tokio::join!(pair.gateway.rejoin(&run, 0, ADA), application.call());
    assert_eq!(slow.status(), 503);
    drop(application);
    assert_eq!(pair.gateway.rejoin(&run, 0, ADA).await.status(), 503);
    assert_eq!(pair.gateway.post(ADA, INPUT).await.status(), 503);
    assert!(pair.upstream.is_left_alone().await);
}

#[tokio::test]
async fn checks_share_a_connection_and_outlast_its_closing() {
    let trio = Trio::start(&["--resumable"]).await;
    let unknown = format!("/agui-runs/{}", "0".repeat(32));
    let rejoin = async || trio.pair.gateway.rejoin(&unknown, 0, &[]).await.status();
    let answer = "HTTP/1.1 200 OK\r\nagui-user: ada\r\ncontent-length: 2\r\n\r\n{}";
    let (status, mut kept) = tokio::join!(rejoin(), async {
        let mut asked = trio.application.call().await;
        asked.write(answer).await;
        asked
    });
    assert_eq!(status, 404);
    // This is longer than a connection to an agent is kept.
    tokio::time::sleep(Duration::from_millis(1200)).await;
    let (status, ()) = tokio::join!(rejoin(), async {
        assert_eq!(soon(kept.socket.read_u8()).await.unwrap(), b'G');
        drop(kept);
        trio.application.call().await.write(answer).await;
    });
    assert_eq!(status, 404);
}

#[tokio::test]
async fn a_stranger_may_log_in_and_may_not_start_a_run() {
    let upload = format!("--x\r\n{}", "y".repeat(100_000));
    let long = format!(r#"{{"note":"{}","threadId":"t"}}"#, "y".repeat(100_000));
    let trio = Trio::start(&["--resumable"]).await;
    let by_cookie = Pair::start(&["--resumable", "--identity-cookie=id"]).await;
    for (media_type, body, passes) in [
        (
            "application/json",
            r#"{"name":"ada","password":"messages:"}"#,
            true,
        ),
        (
            "application/x-www-form-urlencoded",
            "name=ada&password=1",
            true,
        ),
        ("multipart/form-data; boundary=x", &upload, true),
        ("application/json", "", true),
        ("application/json", "{}", true),
        ("application/json", r#"{"state":"x"}"#, true),
        ("application/json", &format!("/**/{INPUT}"), false),
        (
            "application/json",
            r#"{"ThreadId":"t","\u004dessages":[]}"#,
            false,
        ),
        ("application/json", INPUT, false),
        ("multipart/form-data; boundary=x", INPUT, false),
        ("text/plain", &format!("\u{feff} {INPUT}"), false),
        (
            "application/json",
            &format!(r#"{{"input":{INPUT}}}"#),
            false,
        ),
        (
            "application/json",
            r#"{"ThreadId":"t","Messages":[]}"#,
            false,
        ),
        ("application/json", r#"{"a":1,"\u006dessages":[]}"#, false),
        ("application/json", r#"{"a":NaN,"runId":"r"}"#, false),
        ("application/json", &long, false),
    ] {
        let exchange = async |pair: &Pair| {
            let head = [("content-type", media_type), ("agui-user", "bob")];
            let (response, ()) =
                tokio::join!(pair.gateway.send("POST", "/a", &head, body), async {
                    if passes {
                        let call = pair.upstream.call().await;
                        assert_eq!(call.body, body.as_bytes());
                        assert_eq!(call.head.contains("bob"), std::ptr::eq(pair, &by_cookie));
                        call.answer(201, &[], "").await;
                    }
                });
            assert_eq!(
                response.status(),
                if passes { 201 } else { 401 },
                "{body:.40}"
            );
        };
        trio.answering(401, &[], exchange(&trio.pair)).await;
        exchange(&by_cookie).await;
    }
    for method in ["GET", "OPTIONS"] {
        tokio::join!(trio.pair.gateway.send(method, "/", NAMES_ADA, ""), async {
            let call = trio.pair.upstream.call().await;
            assert!(!call.head.contains("ada"));
            call.answer(200, &[], "").await;
        });
    }
    assert!(trio.application.is_left_alone().await);
}

#[tokio::test]
async fn a_stranger_is_refused_before_its_body_has_come() {
    let trio = Trio::start(&["--threads", "--store=memory"]).await;
    let status = trio.answering(401, &[], status_of_a_stalled_post(&trio.pair.gateway));
    assert_eq!(status.await, "HTTP/1.1 401");
}

async fn status_of_a_stalled_post(gateway: &Gateway) -> String {
    let mut socket = gateway.connect().await;
    let start = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 30000000\r\n\r\n{";
    socket.write_all(start.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    soon(socket.read_exact(&mut status)).await.unwrap();
    String::from_utf8(status.into()).unwrap()
}

#[tokio::test]
async fn a_cookie_is_the_user_whatever_else_changes() {
    let pair = Pair::start(&["--resumable", "--identity-cookie=id"]).await;
    let head = [("content-type", SSE), ("set-cookie", "id=renewed")];
    let first = [("cookie", "id=ada"), ADA[0]];
    let run = location(&pair.exchange(&first, (200, &head), sse(&RUN)).await);
    for (headers, status) in [
        (
            &[("cookie", "id=ada"), ("authorization", "Bearer new")][..],
            200,
        ),
        (&[("cookie", "id=renewed"), ADA[0]], 404),
        (&[("cookie", "id=")], 401),
        (ADA, 401),
    ] {
        assert_eq!(pair.gateway.rejoin(&run, 0, headers).await.status(), status);
    }
}

#[tokio::test]
async fn a_path_that_is_not_ascii_reaches_the_application_as_it_came() {
    let trio = Trio::start(&["--resumable", "--preserve-host"]).await;
    let mut socket = trio.pair.gateway.connect().await;
    let request = "GET /agui-runs/x?q=é HTTP/1.1\r\nhost: app.test\r\n\r\n";
    socket.write_all(request.as_bytes()).await.unwrap();
    let asked = trio.application.call().await;
    assert_eq!(asked.header("x-forwarded-uri"), ["/agui-runs/x?q=é"]);
    assert_eq!(asked.header("host"), ["app.test"]);
}

#[tokio::test]
async fn a_run_opens_only_under_its_own_agent() {
    let pair = Pair::start(&["--resumable"]).await;
    let (response, ()) = tokio::join!(pair.gateway.send("POST", "/admin/", &[], INPUT), async {
        let call = pair.upstream.call().await;
        call.answer(200, &[("content-type", SSE)], sse(&RUN)).await;
    });
    let run = location(&response);
    for (path, status) in [("/admin", 200), ("", 404), ("/public", 404)] {
        let rejoined = pair
            .gateway
            .rejoin(&run.replace("/admin", path), 0, &[])
            .await;
        assert_eq!(rejoined.status(), status);
    }
}

#[tokio::test]
async fn a_session_that_the_application_renews_reaches_the_client() {
    let trio = Trio::start(&["--resumable"]).await;
    let head = [("content-type", SSE), ("set-cookie", "id=3")];
    let run = trio.pair.exchange(&[], (200, &head), sse(&RUN));
    let response = trio
        .answering(200, &[NAMES_ADA[0], ("set-cookie", "id=2")], run)
        .await;
    assert_eq!(lines(&response, "set-cookie"), ["id=2", "id=3"]);
}

#[tokio::test]
async fn a_page_that_the_agent_allows_can_read_a_refusal() {
    let trio = Trio::start(&["--resumable"]).await;
    let page = [("origin", "https://app.example.test")];
    let policy = [("access-control-allow-origin", page[0].1)];
    for (answer, status) in [(401, 401), (500, 503)] {
        let preflight = async {
            trio.pair
                .upstream
                .call()
                .await
                .answer(200, &policy, "")
                .await
        };
        let refused = trio.answering(answer, &[], trio.pair.gateway.post(&page, INPUT));
        let (response, ()) = tokio::join!(refused, preflight);
        assert_eq!(response.status(), status);
        assert_eq!(lines(&response, policy[0].0), [page[0].1]);
    }
}
