//! Recorded streams, passed on item by item as a proxy does.

use std::convert::Infallible;

use agui_wire::Limits;
use agui_wire::client::{self, Events, Items};
use agui_wire::codec::Format;
use agui_wire::server::{Options, Responder, Run};
use bytes::Bytes;
use futures_util::stream;
use http_body_util::BodyExt;

use crate::support::*;

pub fn items(format: Format, bytes: Bytes) -> Items {
    let whole = stream::iter([Ok::<_, Infallible>(bytes)]);
    Items::from_stream(format, whole, Limits::default())
}

/// The retired shapes in some traces are translated on the way.
pub async fn relay(mut items: Items, run: Run) -> Outcome {
    let mut compatibility = agui_wire::pipeline::Compatibility::new();
    while items.fill().await? {
        while let Some(mut item) = items.read()? {
            compatibility.translate(&mut item, &mut agui_wire::Diagnostics::new());
            run.forward(&item).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn real_traces_cross_every_combination_unchanged() {
    for path in traces() {
        let recording = Bytes::from(std::fs::read(&path).unwrap());
        let expected = drain(items(Format::Sse, recording.clone()).into())
            .await
            .finished();
        for gzip in [false, true] {
            let recording = recording.clone();
            let agent = move |_, run| relay(items(Format::Sse, recording.clone()), run);
            let address = serve(Options::default().with_gzip(gzip), agent).await;
            for (protobuf, http2) in [(true, false), (false, false), (true, true), (false, true)] {
                let client = client(address)
                    .with_protobuf(protobuf)
                    .with_http2_only(http2);
                let events = client.run(&client::input("Hi")).await.unwrap();
                assert!(
                    drain(events).await.finished().events == expected.events,
                    "{path:?}"
                );
            }
        }
    }
}

const NEWER: &str = r#"data: {"type":"RUN_STARTED","threadId":"t","runId":"r","future":12345678901234567890}

data: {"type":"HOLOGRAM","depth":3}

data: {"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"Hi"}

data: {"type":"RUN_FINISHED","threadId":"t","runId":"r"}

"#;

fn relayed(to: Format, from: Format, bytes: Bytes) -> http::Response<agui_wire::server::Body> {
    Responder::new(to, &Options::default()).run("t", "r", move |run| relay(items(from, bytes), run))
}

#[tokio::test]
async fn newer_material_and_chunks_survive_from_sse_to_sse() {
    let body = relayed(Format::Sse, Format::Sse, NEWER.into())
        .collect()
        .await;
    assert_eq!(body.unwrap().to_bytes(), NEWER);
}

#[tokio::test]
async fn what_protobuf_cannot_carry_is_left_out() {
    let events = Events::from_response(relayed(Format::Frames, Format::Sse, NEWER.into())).await;
    assert_eq!(drain(events.unwrap()).await.finished().tags(), HELLO);
}

#[tokio::test]
async fn an_unknown_frame_survives_from_protobuf_to_protobuf() {
    let run = short_run();
    let [start, rest] = [&run[..1], &run[1..]].map(|events| encode(Format::Frames, events));
    let bytes = Bytes::from([&start[..], b"\0\0\0\x03\xa2\x06\x00", &rest].concat());
    let body = relayed(Format::Frames, Format::Frames, bytes.clone())
        .collect()
        .await;
    assert_eq!(body.unwrap().to_bytes(), bytes);
}

#[tokio::test]
async fn a_malformed_item_is_not_passed_on() {
    let broken = NEWER.replace(r#""delta":"Hi""#, r#""delta":7"#);
    assert_eq!(
        read(relayed(Format::Sse, Format::Sse, broken.into()))
            .await
            .code(),
        "internal"
    );
}
