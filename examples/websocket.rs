//! A run over a WebSocket: `cargo run --example websocket` starts both ends and prints the events.
//!
//! - Input: the client sends one text message, its `RunAgentInput`.
//! - Framing: the server sends binary messages, each with one or more whole frames.
//! - Ending: it closes after the terminal event. A close before that is truncation.
//! - Errors: it refuses a bad input with the close code 1007. Later failures are `RUN_ERROR`.

use agui_wire::client::{self, Events};
use agui_wire::codec::{Document, Format};
use agui_wire::event::RunAgentInput;
use agui_wire::server::{BoxError, Options, Responder, Run};
use agui_wire::{Diagnostics, Event, Limits, pipeline};
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::routing::any;
use futures_util::{SinkExt, TryStreamExt, future};
use http_body_util::BodyExt;
use tokio::net::TcpListener;
use tokio_tungstenite::tungstenite;

async fn agent(input: RunAgentInput<'static>, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    (run.say(&format!("I read {} message.", input.messages.len()))).await?;
    Ok(run.finish().await?)
}

async fn answer(mut socket: WebSocket) -> Result<(), BoxError> {
    let request = socket.recv().await.ok_or("no input")??.into_data();
    let accepted = pipeline::accept_input(&request, &Limits::default(), &mut Diagnostics::new());
    let Ok(input) = accepted else {
        return close(socket, close_code::INVALID, "not a RunAgentInput").await;
    };

    let (thread_id, run_id) = (input.thread_id.clone(), input.run_id.clone());
    let responder = Responder::new(Format::Frames, &Options::default());
    let mut body = responder.run(thread_id, run_id, |run| agent(input, run));
    loop {
        tokio::select! {
            write = body.frame() => match write.transpose()?.and_then(|it| it.into_data().ok()) {
                Some(frames) => socket.send(Message::Binary(frames)).await?,
                None => return close(socket, close_code::NORMAL, "").await,
            },
            // Returning drops the body, which cancels the agent.
            message = socket.recv() => if let None | Some(Err(_) | Ok(Message::Close(_))) = message {
                return Ok(());
            },
        }
    }
}

async fn close(mut socket: WebSocket, code: u16, reason: &str) -> Result<(), BoxError> {
    let reason = reason.into();
    (socket.send(Message::Close(Some(CloseFrame { code, reason })))).await?;
    // Dropping the socket before the client's reply would reset the connection.
    while let Some(Ok(_)) = socket.recv().await {}
    Ok(())
}

/// Starts the server on loopback, and gives its URL.
async fn serve() -> Result<String, BoxError> {
    let upgrade = async |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |socket| {
            if let Err(error) = answer(socket).await {
                eprintln!("a connection failed: {error}");
            }
        })
    };
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("ws://{}/", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/", any(upgrade))).into_future());
    Ok(url)
}

async fn call(url: &str, input: &str) -> Result<Vec<Event<'static>>, BoxError> {
    let (mut socket, _) = tokio_tungstenite::connect_async(url).await?;
    socket.send(tungstenite::Message::text(input)).await?;
    let frames = socket.err_into::<BoxError>().try_filter_map(|message| {
        future::ready(match message {
            tungstenite::Message::Binary(frames) => Ok(Some(frames)),
            tungstenite::Message::Close(Some(close))
                if u16::from(close.code) != close_code::NORMAL =>
            {
                Err(format!("the server closed with {close}").into())
            }
            _ => Ok(None),
        })
    });
    Ok(Events::from_stream(Format::Frames, frames)
        .try_collect()
        .await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut input = client::input("Hello");
    pipeline::prepare_input(&mut input, None, &mut Diagnostics::new());
    for event in call(&serve().await?, &input.to_json()).await? {
        println!("{}", event.to_json());
    }
    Ok(())
}

#[tokio::test]
async fn a_run_crosses_the_socket() {
    let input = client::input("Hello");
    let events = call(&serve().await.unwrap(), &input.to_json())
        .await
        .unwrap();
    let id = events[1].message_id().unwrap();
    assert_eq!(
        events[2],
        Event::text_message_content(id, "I read 1 message.")
    );
    assert_eq!(
        events[4],
        Event::run_finished(input.thread_id, input.run_id)
    );
}

#[tokio::test]
async fn a_bad_input_is_refused_outside_the_stream() {
    let error = call(&serve().await.unwrap(), "{}").await.unwrap_err();
    assert!(format!("{error:?}").contains("1007"), "{error:?}");
}
