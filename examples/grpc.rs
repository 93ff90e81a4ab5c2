//! An agent as a gRPC method, with tonic. Any gRPC client can call it through these messages:
//!
//! ```proto
//! service Agent { rpc Run(ag_ui.RunAgentInput) returns (stream ag_ui.Event); }
//! ```
//!
//! ```sh
//! cargo run --example grpc
//! ```

use std::convert::Infallible;

use agui_wire::client::Events;
use agui_wire::codec::Format;
use agui_wire::event::{Message, RunAgentInput, TextMessageStartEvent};
use agui_wire::server::{BoxError, Options, Responder, Run, Server};
use agui_wire::{Event, pb};
use bytes::Buf;
use futures_util::stream::{BoxStream, StreamExt};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic_prost::ProstCodec;
use tower::service_fn;

const METHOD: &str = "/ag_ui.Agent/Run";

/// Writes and reads events with this crate's codec, so they have the canonical bytes and no prost
/// message is built for them.
#[derive(Default)]
struct EventCodec;

impl Encoder for EventCodec {
    type Item = Event<'static>;
    type Error = Status;

    fn encode(&mut self, event: Event<'static>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        event.encode(out);
        Ok(())
    }
}

impl Decoder for EventCodec {
    type Item = Event<'static>;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<Event<'static>>, Status> {
        match Event::decode(&bytes.copy_to_bytes(bytes.remaining())) {
            Ok(event) => Ok(Some(event.into_owned())),
            Err(error) => Err(Status::data_loss(error.to_string())),
        }
    }
}

/// Each side uses [`EventCodec`] for the events, and prost for the one input.
macro_rules! codec {
    ($name:ident, $encode:ty, $encoder:ty, $decode:ty, $decoder:ty) => {
        struct $name;
        impl Codec for $name {
            type Encode = $encode;
            type Decode = $decode;
            type Encoder = $encoder;
            type Decoder = $decoder;
            fn encoder(&mut self) -> $encoder {
                Default::default()
            }
            fn decoder(&mut self) -> $decoder {
                Default::default()
            }
        }
    };
}
codec!(
    ServerCodec,
    Event<'static>,
    EventCodec,
    pb::RunAgentInput,
    tonic_prost::ProstDecoder<pb::RunAgentInput>
);
codec!(
    ClientCodec,
    pb::RunAgentInput,
    tonic_prost::ProstEncoder<pb::RunAgentInput>,
    Event<'static>,
    EventCodec
);

async fn agent(input: RunAgentInput<'static>, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    run.state(&serde_json::json!({"messages": input.messages.len()}))
        .await?;
    let text = run
        .text_with(TextMessageStartEvent::new("greeting"))
        .await?;
    text.push("Hello over gRPC.").await?;
    text.end().await?;
    Ok(run.finish().await?)
}

type EventStream = BoxStream<'static, Result<Event<'static>, Status>>;

async fn method(
    request: tonic::Request<pb::RunAgentInput>,
) -> Result<tonic::Response<EventStream>, Status> {
    let input = RunAgentInput::try_from(request.into_inner())
        .map_err(|error| Status::invalid_argument(error.to_string()))?;
    let (thread_id, run_id) = (input.thread_id.to_string(), input.run_id.to_string());
    // The responder verifies the run, sees that it ends, and cancels the agent if the caller leaves.
    let responder = Responder::new(Format::Frames, &Options::default());
    let response = responder.run(thread_id, run_id, |run| agent(input, run));
    let events = Events::from_response(response).await;
    let events = events.map_err(|error| Status::internal(error.to_string()))?;
    let events = events.filter_map(|event| async {
        match event {
            // This error repeats a RUN_ERROR, which has been delivered as an event.
            Err(error) if error.run_error().is_some() => None,
            event => Some(event.map_err(|error| Status::internal(error.to_string()))),
        }
    });
    Ok(tonic::Response::new(events.boxed()))
}

/// Serves the method on a free port. In a tonic application, mount the same service in its router.
async fn serve() -> Result<tonic::client::Grpc<tonic::transport::Channel>, BoxError> {
    let service = service_fn(|request: http::Request<Incoming>| async {
        Ok::<_, Infallible>(match request.uri().path() {
            METHOD => {
                (tonic::server::Grpc::new(ServerCodec)
                    .server_streaming(service_fn(method), request))
                .await
            }
            _ => Status::unimplemented("no such method").into_http(),
        })
    });
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(Server::new(service).serve(listener));
    let channel = tonic::transport::Endpoint::new(url)?.connect().await?;
    Ok(tonic::client::Grpc::new(channel))
}

async fn call<C>(codec: C) -> Result<Vec<C::Decode>, BoxError>
where
    C: Codec<Encode = pb::RunAgentInput, Decode: Sync> + Send + Sync + 'static,
{
    let mut client = serve().await?;
    client.ready().await?;
    let input = RunAgentInput::new("thread-1", "run-1", [Message::user("m1", "Hello")]);
    let input = pb::RunAgentInput::try_from(&input)?;
    let response = client
        .server_streaming(tonic::Request::new(input), METHOD.parse()?, codec)
        .await?;
    Ok(futures_util::TryStreamExt::try_collect(response.into_inner()).await?)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    for event in call(ClientCodec).await? {
        println!("{}", event.to_json());
    }
    let stock: Vec<pb::Event> = call(ProstCodec::default()).await?;
    println!("A stock client read {} events.", stock.len());
    Ok(())
}

#[tokio::test]
async fn a_stock_client_reads_what_ours_does() -> Result<(), BoxError> {
    let ours = call(ClientCodec).await?;
    let stock: Vec<pb::Event> = call(ProstCodec::default()).await?;
    assert_eq!((ours.len(), stock.len()), (6, 6));
    for (ours, stock) in ours.iter().zip(stock) {
        assert_eq!(prost::Message::encode_to_vec(&stock), ours.encode_to_vec());
    }
    Ok(())
}
