//! Requests with a `Content-Encoding`, which some agents accept.

use std::io::Write;

use agui_wire::Limits;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use http_body_util::Full;
use tokio::task::JoinHandle;
use tower_service::Service;

use crate::answers::answering;
use crate::stores::Stores;
use crate::support::*;
use crate::tabs::*;

on_every_record!(
    a_compressed_run_is_kept_and_answers_once,
    any_other_compressed_post_reaches_the_agent_as_it_was_sent,
    a_body_that_could_hide_an_answer_is_refused_with_its_cause,
);

const GZIP: (&str, &str) = ("content-encoding", "gzip");
const DEFLATE: (&str, &str) = ("content-encoding", "deflate");
const UPLOAD: (&str, &str) = ("content-type", "application/octet-stream");

fn gzip(body: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn deflate(body: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn post(tab: &Tab, headers: Headers<'_>, body: &[u8]) -> JoinHandle<Answer> {
    let request = request("POST", "/agent", &[ALICE, headers].concat(), "");
    let request = request.map(|_| Full::new(Bytes::copy_from_slice(body)));
    let answer = tab.service.clone().call(request);
    tokio::spawn(async { answer.await.unwrap() })
}

fn with_small_bodies(stores: &Stores) -> Tab {
    let limits = Limits::default().with_max_event_size(50_000);
    Tab(Node::new(stores, with_threads().with_limits(limits)))
}

async fn a_compressed_run_is_kept_and_answers_once(stores: Stores) {
    let tab = Tab::new(&stores);
    tab.is_asked(&["i"]).await;
    let first = with(answering("r", &["i"]), "messages", vec![user("v")]).to_string();
    let answer = post(&tab, &[GZIP], &gzip(&first));
    let call = tab.call().await;
    assert_eq!(call.body, first);
    assert!(!call.head.headers.contains_key("content-encoding"));
    call.stream(&[]).end(&run("r", &[says("b")])).await;
    text(answer.await.unwrap()).await;
    assert!(tab.load().await.ids().ends_with(&["v", "b"]));

    let again = answering("again", &["i"]).to_string();
    let (front, back) = again.split_at(9);
    for (headers, body) in [
        (&[GZIP][..], gzip(&again)),
        (&[GZIP], [gzip(front), gzip(back)].concat()),
        (&[GZIP, UPLOAD], gzip(" ".repeat(40_000) + &again)),
        (&[DEFLATE, UPLOAD], deflate(&again)),
    ] {
        let refused = refusal(post(&tab, headers, &body).await.unwrap()).await;
        assert_eq!(refused, "409 interrupt_answered r", "{headers:?}");
    }
    assert!(!tab.was_called());
}

async fn any_other_compressed_post_reaches_the_agent_as_it_was_sent(stores: Stores) {
    let tab = with_small_bodies(&stores);
    let mut random = fastrand::Rng::with_seed(1);
    let large = Vec::from_iter((0..200_000).map(|_| random.u8(b'a'..=b'z')));
    for (headers, body) in [
        (&[GZIP][..], gzip(r#"{"resourceSpans":[]}"#)),
        (&[DEFLATE], deflate("[1]")),
        (&[GZIP], Vec::new()),
        (&[GZIP, UPLOAD], gzip(large)),
    ] {
        let answer = post(&tab, headers, &body);
        let call = tab.call().await;
        assert_eq!(call.body, body);
        assert_eq!(call.head.headers["content-encoding"], headers[0].1);
        call.answer(204, &[], "");
        assert_eq!(answer.await.unwrap().status(), 204);
    }
}

async fn a_body_that_could_hide_an_answer_is_refused_with_its_cause(stores: Stores) {
    let tab = with_small_bodies(&stores);
    let input = answering("r", &["i"]).to_string();
    let padded = gzip(" ".repeat(1 << 20) + &input);
    for (coding, body, status, cause) in [
        ("br", input.as_bytes(), 415, "gzip or deflate"),
        ("gzip", input.as_bytes(), 400, "Content-Encoding"),
        ("gzip", &padded, 413, "50000 bytes"),
    ] {
        let answer = post(&tab, &[("content-encoding", coding)], body);
        let answer = answer.await.unwrap();
        assert_eq!(answer.status(), status);
        assert!(text(answer).await.contains(cause));
    }
    assert!(!tab.was_called());
}

#[tokio::test]
async fn without_threads_or_a_webhook_a_compressed_run_is_left_as_it_is() {
    let tab = Tab(Node::new(&Stores::memory(), without_heartbeat()));
    let body = gzip(input("r"));
    let _answer = post(&tab, &[GZIP], &body);
    assert_eq!(tab.call().await.body, body);
}
