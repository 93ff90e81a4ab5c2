//! Who may read and cancel a run, and from which page.

use agui_wire::resume::{Options, User};
use http::{HeaderName, Method};
use tower::ServiceExt;

use crate::stores::Stores;
use crate::support::*;

on_every_store!(
    another_callers_run_looks_like_no_run,
    a_named_cookie_is_a_credential,
    an_identity_header_is_required_and_counts_alone,
    cors_headers_are_repeated_and_cookies_are_not,
);

async fn another_callers_run_looks_like_no_run(stores: Stores) {
    let (owner, other) = Node::pair(&stores, Options::default());
    let (feed, mut reading, location) = owner.start(ALICE, "r").await;
    let unknown = format!("/agent/agui-runs/{}", "0".repeat(32));
    let expected = text(other.get(&unknown, ALICE).await).await;
    for (uri, caller) in [
        (&*location, BOB),
        (&location, &[]),
        (&location, &[ALICE[0], BOB[0]]),
        (&unknown, ALICE),
        ("/agui-runs/x", ALICE),
    ] {
        for answer in [
            other.get(uri, caller).await,
            other.cancel(uri, caller).await,
        ] {
            assert_eq!(answer.status(), 404);
            assert_eq!(text(answer).await, expected);
        }
    }
    reading.relays(&feed, &short_run()).await;
}

async fn a_named_cookie_is_a_credential(stores: Stores) {
    let node = Node::new(&stores, Options::default().with_identity_cookie("session"));
    let first = node
        .play(&[("cookie", "a=1; session=alice")], "r", &short_run())
        .await;
    let changed = [("cookie", "session=alice;b=2"), ("cookie", "session2=bob")];
    assert_eq!(node.read(&first, &changed).await, short_run());
    assert_eq!(location(&node.post(&changed, "r").await.unwrap()), first);
    for header in [
        ("cookie", "session=bob"),
        ("cookie", "mysession=alice"),
        ("authorization", "alice"),
    ] {
        let expected = if header.1 == "session=bob" { 404 } else { 401 };
        assert_eq!(node.get(&first, &[header]).await.status(), expected);
    }
}

async fn an_identity_header_is_required_and_counts_alone(stores: Stores) {
    let options = Options::default().with_identity_header(HeaderName::from_static("x-user"));
    let node = Node::new(&stores, options);
    let location = node
        .play(&[("x-user", "alice"), ALICE[0]], "r", &short_run())
        .await;
    assert_eq!(
        node.read(&location, &[("x-user", "alice"), BOB[0]]).await,
        short_run()
    );
    assert_eq!(
        node.get(&location, &[("x-user", "bob"), ALICE[0]])
            .await
            .status(),
        404
    );
    for missing in [ALICE, &[("x-user", "")]] {
        assert_eq!(node.post(missing, "r").await.unwrap().status(), 401);
        for media_type in ["application/octet-stream", "application/json"] {
            let headers = [missing[0], ("content-type", media_type)];
            let answer = node.send("POST", "/agent", &headers, &input("r"));
            assert_eq!(answer.await.unwrap().status(), 401);
        }
        assert_eq!(node.get(&location, missing).await.status(), 401);
        assert_eq!(node.cancel(&location, missing).await.status(), 401);
    }
    assert!(!node.was_called());
}

async fn cors_headers_are_repeated_and_cookies_are_not(stores: Stores) {
    const PAGE: &str = "https://app.example.test";
    let (owner, other) = Node::pair(&stores, Options::default());
    let page = [ALICE[0], ("origin", PAGE)];
    let first = owner.post(&page, "r");
    let _feed = owner.call().await.stream(&[
        ("access-control-allow-origin", PAGE),
        ("access-control-allow-credentials", "true"),
        ("access-control-expose-headers", "x-trace"),
        ("set-cookie", "session=new"),
        ("content-length", "5"),
        ("vary", "Cookie, accept"),
    ]);
    let first = first.await.unwrap();
    assert!(
        first
            .headers()
            .get_all("vary")
            .iter()
            .eq(["Cookie, accept"])
    );
    assert_eq!(first.headers()["set-cookie"], "session=new");
    assert!(!first.headers().contains_key("content-length"));
    let location = location(&first);

    let later = [
        other.post(&page, "r").await.unwrap(),
        other.get(&location, &page).await,
        other.cancel(&location, &page).await,
    ];
    assert!(
        later
            .iter()
            .all(|it| !it.headers().contains_key("set-cookie"))
    );
    for headers in later.iter().chain([&first]).map(Answer::headers) {
        assert_eq!(headers["access-control-allow-origin"], PAGE);
        assert_eq!(headers["access-control-allow-credentials"], "true");
        assert_eq!(
            headers["access-control-expose-headers"],
            "x-trace, Agui-Run-Location"
        );
    }

    let asking = [
        ("origin", "https://elsewhere.example.test"),
        ("access-control-request-headers", "authorization"),
    ];
    for uri in [location.clone(), format!("{location}/cancel")] {
        let answer = other.send("OPTIONS", &uri, &asking, "");
        let preflight = other.call().await;
        assert_eq!(
            (&preflight.head.method, preflight.head.uri.path()),
            (&Method::OPTIONS, "/agent")
        );
        preflight.answer(200, &[("access-control-allow-origin", PAGE)], "");
        let answer = answer.await.unwrap();
        assert_eq!(answer.status(), 204);
        assert_eq!(answer.headers()["access-control-allow-origin"], PAGE);
        assert_eq!(
            answer.headers()["access-control-allow-headers"],
            "authorization"
        );
        assert_eq!(
            answer.headers()["access-control-allow-methods"],
            "GET, POST, DELETE"
        );
    }
    assert!(!other.was_called());
}

#[tokio::test]
async fn a_page_that_the_agent_did_not_allow_is_not_allowed() {
    let node = Node::new(&Stores::memory(), Options::default());
    let page = [("origin", "https://app.example.test")];
    let location = node.play(&page, "r", &short_run()).await;
    for method in ["OPTIONS", "GET"] {
        let answer = node.send(method, &location, &page, "");
        node.call().await.answer(405, &[], "");
        let answer = answer.await.unwrap();
        assert!(!answer.headers().contains_key("access-control-allow-origin"));
    }
}

#[tokio::test]
async fn a_request_whose_user_nobody_named_is_refused_with_the_cure() {
    let node = Node::new(&Stores::memory(), Options::default().with_threads(true));
    let location = node.play(ALICE, "r", &short_run()).await;
    for (method, uri) in [
        ("POST", "/agent"),
        ("POST", "/agent/connect"),
        ("GET", &location),
    ] {
        for user in [None, Some(User::new(""))] {
            let mut request = request(method, uri, ALICE, &input("r"));
            request.extensions_mut().clear();
            user.map(|user| request.extensions_mut().insert(user));
            let answer = node.service.clone().oneshot(request).await.unwrap();
            assert_eq!(answer.status(), 401);
            assert!(text(answer).await.contains("resume::User"));
        }
    }
    assert!(!node.was_called());
}
