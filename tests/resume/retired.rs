//! Retired shapes that our own service forwards are stored as any other service's are.

use std::sync::Arc;

use agui_wire::codec::Item;
use agui_wire::resume::{Options, Resumable, Store};
use agui_wire::server::{AgentService, BoxError, Run};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tower_service::Service;

use crate::stores::Stores;
use crate::support::*;

fn retired() -> Vec<Value> {
    let image = json!({"type": "binary", "mimeType": "image/png", "data": "AAAA"});
    let message = json!({"id": "u", "role": "user", "content": [image]});
    vec![
        started(),
        json!({"type": "THINKING_START"}),
        json!({"type": "THINKING_TEXT_MESSAGE_START"}),
        json!({"type": "THINKING_TEXT_MESSAGE_CONTENT", "delta": "Hm"}),
        json!({"type": "THINKING_TEXT_MESSAGE_END"}),
        json!({"type": "THINKING_END"}),
        json!({"type": "MESSAGES_SNAPSHOT", "messages": [message]}),
        finished(),
    ]
}

/// The agent sends the first `early` events before the wrapper has its response.
async fn forwarded(events: Vec<Value>, early: usize) -> Vec<Value> {
    let [has_paused, is_wrapped] = [(); 2].map(|()| Arc::new(Notify::new()));
    let signals = (has_paused.clone(), is_wrapped.clone());
    let agent = AgentService::new(move |_, run: Run| {
        let (events, (has_paused, is_wrapped)) = (events.clone(), signals.clone());
        async move {
            for (index, event) in events.iter().enumerate() {
                if index == early {
                    has_paused.notify_one();
                    is_wrapped.notified().await;
                }
                match index {
                    0 => {
                        run.send(&agui_wire::Event::from_json(&event.to_string())?)
                            .await?
                    }
                    _ => run.forward(&Item::Open(event.to_string().parse()?)).await?,
                }
            }
            Ok::<_, BoxError>(())
        }
    });
    let slow = tower::service_fn(move |request| {
        let (response, has_paused) = (agent.clone().call(request), has_paused.clone());
        async move {
            let response = response.await;
            has_paused.notified().await;
            response
        }
    });
    let mut service = Resumable::new(slow, Store::memory(), Options::default().with_single_user());
    let answer = service.call(request("POST", "/agent", ALICE, &input("r")));
    let mut reading = Reading::of(answer.await.unwrap()).await;
    let mut read = Vec::new();
    for _ in 0..early {
        read.extend(reading.next().await);
    }
    is_wrapped.notify_one();
    read.extend(reading.rest().await);
    read
}

#[tokio::test]
async fn forwarded_shapes_are_translated_whenever_the_wrapper_takes_over() {
    let node = Node::new(&Stores::memory(), Options::default());
    let (feed, reading, _) = node.start(ALICE, "r").await;
    feed.end(&retired()).await;
    let expected = soon(reading.rest()).await;
    assert_eq!(
        expected[5],
        json!({"type": "REASONING_END", "messageId": "r-thinking-1"})
    );
    assert_eq!(expected[6]["messages"][0]["content"][0]["type"], "image");

    for early in 0..7 {
        assert_eq!(soon(forwarded(retired(), early)).await, expected, "{early}");
    }
}

#[tokio::test]
async fn a_forwarded_shape_that_is_out_of_order_is_not_stored() {
    let events = vec![started(), json!({"type": "THINKING_END"}), finished()];
    for early in 0..3 {
        let read = soon(forwarded(events.clone(), early)).await;
        let types = Vec::from_iter(read.iter().map(|event| &event["type"]));
        assert_eq!(types, ["RUN_STARTED", "RUN_ERROR"], "{early}");
    }
}
