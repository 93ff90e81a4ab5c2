//! Over our own binding, a client gets exactly what it would get over SSE. The streams are seeded.

use std::convert::Infallible;

use agui_wire::client::{self, Client, ErrorKind, Items};
use agui_wire::codec::{Format, Item, Reader};
use agui_wire::gateway::{self, Gateway};
use agui_wire::pipeline::Thread;
use agui_wire::resume::{self, Resumable, Store};
use agui_wire::server::{AgentService, Run, SendError, Server};
use agui_wire::websocket::{self, WebSockets};
use agui_wire::{Diagnostics, Event, Json, Limits};
use futures_util::{SinkExt, StreamExt};
use http::{Request, Response};
use http_body_util::Full;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tower::util::BoxCloneSyncService;

use crate::process::program;
use crate::support::*;

/// A consumer accepts each of these. `#` stands for an integer.
const SOUND: [&str; 15] = [
    r#"{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"é潮🌊"}"#,
    r#"{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"a","mood":{"level":#}}"#,
    r#"{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"b","rawEvent":null}"#,
    r#"{"type":"STATE_SNAPSHOT","snapshot":{"id":#,"ids":[1,#,null]}}"#,
    r#"{"type":"STATE_DELTA","delta":[{"op":"add","path":"/reply","value":#}]}"#,
    r#"{"type":"STATE_DELTA","delta":[{"op":"add","path":"/a","value":null,"note":#},{"op":"swap"}]}"#,
    r#"{"type":"CUSTOM","name":"span","value":#,"metadata":{"trace":#}}"#,
    r#"{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"a","role":"oracle"},{"id":"b","role":"user","content":"Hi","seen":#}]}"#,
    r#"{"type":"HOLOGRAM","depth":[#,null,{"z":1,"a":2}]}"#,
    r#"{"type":"ACTIVITY_SNAPSHOT","messageId":"x","activityType":"a","content":{"n":#}}"#,
    r#"{"type":"RAW","event":#}"#,
    r#"{"type":"RAW","event":"{\"type\":\"RUN_FINISHED\",\"threadId\":\"t\",\"runId\":\"r\"}","source":"agui-wire.json"}"#,
    r#"{"type":"RAW","event":"[DONE]","source":"agui-wire.json"}"#,
    r#"{"type":"RAW","event":{"n":#},"source":"agui-wire.json"}"#,
    r#"{"type":"RAW","event":{},"source":"agui-wire.keep-alive","timestamp":1}"#,
];

/// A strict consumer refuses each of these, or translates it.
const UNSOUND: [&str; 10] = [
    r#"{"type":"STATE_DELTA","delta":[{"op":"replace","path":"/selected"}]}"#,
    r#"{"type":"TEXT_MESSAGE_CHUNK","timestamp":null,"messageId":"m","role":null,"delta":"c"}"#,
    r#"{"type":"CUSTOM","name":"a","value":#,"timestamp":1.5}"#,
    r#"{"type":"STEP_STARTED"}"#,
    r#"{"type":"TEXT_MESSAGE_END","messageId":"never"}"#,
    r#"{"type":"THINKING_START"}"#,
    r#"{"type":"THINKING_TEXT_MESSAGE_CONTENT","delta":"Hm"}"#,
    r#"{"kind":"token","n":#}"#,
    r#"{"type":"CUSTOM","#,
    "[DONE]",
];

const INTEGERS: [&str; 6] = [
    "7",
    "9007199254740992",
    "9007199254740993",
    "-9223372036854775808",
    "18446744073709551615",
    "-123456789012345678901234567890",
];

fn random_run(random: &mut fastrand::Rng, may_be_unsound: bool) -> Vec<String> {
    let mut events = vec![STARTED.to_owned()];
    for _ in 0..random.usize(1..10) {
        let event = match may_be_unsound && random.u8(..4) == 0 {
            true => random.choice(UNSOUND),
            false => random.choice(SOUND),
        };
        events.push(
            event
                .unwrap()
                .replace('#', random.choice(INTEGERS).unwrap()),
        );
    }
    events.push(FINISHED.to_owned());
    events
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Through {
    /// Our server, whose agent forwards the events.
    Server,
    Transparent,
    Strict,
}

type Service = BoxCloneSyncService<Request<resume::Body>, Response<resume::Body>, Infallible>;

/// An agent in memory that answers every request with this SSE.
fn sse_agent(stream: String) -> Client {
    let agent = tower::service_fn(move |_| {
        let response = Response::builder().header("content-type", SSE);
        std::future::ready(response.body(stream.clone()))
    });
    Client::new("http://localhost/")
        .unwrap()
        .with_transport(agent)
}

async fn forward(events: Vec<String>, run: Run) -> Result<(), SendError> {
    for event in events {
        let mut reader = Reader::new(Format::Sse, Limits::DEFAULT);
        reader.push(sse(&[&event]).as_bytes());
        if let Ok(Some(item)) = reader.read(&mut Diagnostics::new()) {
            match run.forward(&item).await {
                Err(SendError::Refused(_)) => {}
                sent => sent?,
            }
        }
    }
    Ok(())
}

/// Serves `events` over HTTP and WebSockets until `tasks` is dropped, and gives the address.
async fn serve(
    events: &[String],
    through: Through,
    is_stored: bool,
    tasks: &mut JoinSet<()>,
) -> String {
    let (store, runs) = (
        Store::memory(),
        resume::Options::default().with_single_user(),
    );
    let sockets = websocket::Options::default();
    let stream = events.iter().map(|event| sse(&[event])).collect();
    let events = events.to_vec();
    let agent = AgentService::new(move |_, run| forward(events.clone(), run));
    let options = gateway::Options::default().with_strict(through == Through::Strict);
    let service = match (through, is_stored) {
        (Through::Server, false) => Service::new(WebSockets::new(agent, sockets.clone())),
        (Through::Server, true) => Service::new(Resumable::new(agent, store, runs)),
        (_, false) => Service::new(Gateway::new(sse_agent(stream), options)),
        (_, true) => Service::new(Gateway::new(
            sse_agent(stream),
            options.with_resumable(store, runs),
        )),
    };
    // Each POST is to start a run of its own, and the same one again would get a replay.
    let service = tower::util::MapRequest::new(service, |mut request: Request<resume::Body>| {
        if request.method() == "POST" && request.uri().path() == "/" {
            *request.uri_mut() = format!("/?{}", fastrand::u64(..)).parse().unwrap();
        }
        request
    });
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tasks.spawn(Server::new(WebSockets::new(service, sockets)).serve(listener));
    address
}

/// An item as JSON with every digit, so that it does not matter which lane has read it.
fn json(mut item: Item<'_>) -> Json {
    item.open(&mut Diagnostics::new());
    match item {
        Item::Event(event) => event.to_json().parse().unwrap(),
        Item::Open(json) => json,
        Item::Done => "[DONE]".into(),
        other => panic!("{other:?}"),
    }
}

/// The items of a response, and the kind of error that ended it.
async fn items(response: Answer) -> (Vec<Json>, Option<ErrorKind>) {
    let mut items = Items::from_response(response, Limits::DEFAULT)
        .await
        .unwrap();
    let mut seen = Vec::new();
    while soon(items.fill()).await.unwrap() {
        loop {
            match items.read() {
                Ok(Some(item)) => seen.push(json(item)),
                Ok(None) => break,
                Err(error) => return (seen, Some(error.kind())),
            }
        }
    }
    (seen, None)
}

async fn fetch(client: &Client, location: Option<String>, accept: &str) -> Answer {
    let request = match location {
        Some(location) => Request::get(location).body(Full::default()),
        None => Request::post("/")
            .header("content-type", "application/json")
            .header("prefer", "resumable")
            .body(Full::from(INPUT)),
    };
    let mut request = request.unwrap();
    request
        .headers_mut()
        .insert("accept", accept.parse().unwrap());
    let response = soon(client.send(request)).await.unwrap();
    assert_eq!(lines(&response, "content-type"), [accept]);
    response
}

/// The messages of one run on a socket. `None` stands for one that holds no item.
async fn messages(address: &str, protocols: &str) -> Vec<Option<Json>> {
    let mut request = format!("ws://{address}/ws").into_client_request().unwrap();
    (request.headers_mut()).insert("sec-websocket-protocol", protocols.parse().unwrap());
    let (mut socket, _) = tokio_tungstenite::connect_async(request).await.unwrap();
    socket.send(INPUT.into()).await.unwrap();
    let (mut seen, limits) = (Vec::new(), &Limits::DEFAULT);
    loop {
        match soon(socket.next()).await.unwrap().unwrap() {
            Message::Text(text) if text.starts_with(r#"{"notice":"started""#) => {}
            Message::Text(text) if text == r#"{"notice":"ended"}"# => return seen,
            Message::Close(_) => return seen,
            Message::Text(text) => seen.push(text.parse().ok()),
            Message::Binary(event) => {
                seen.push(
                    Item::decode(&event, limits, &mut Diagnostics::new())
                        .ok()
                        .map(json),
                );
            }
            _ => {}
        }
        // Our client hides keep-alives, and a transparent gateway passes on those of its agent.
        let source = seen
            .last()
            .and_then(|it| it.as_ref()?.get("source")?.as_str());
        if source == Some("agui-wire.keep-alive") {
            seen.pop();
        }
    }
}

/// What an application gets.
async fn delivered(client: Client) -> Vec<Result<Event<'static>, ErrorKind>> {
    let mut input = client::input("Hi");
    (input.thread_id, input.run_id) = ("t".into(), "r".into());
    let events = client.with_rejoin_timeout(None).run(&input).await.unwrap();
    soon(events.map(|it| it.map_err(|error| error.kind())).collect()).await
}

async fn gives_the_same_items(through: Through, is_stored: bool) {
    let mut random = fastrand::Rng::with_seed(22);
    for case in 0..60 {
        let (is_sound, tasks) = (case % 2 == 0, &mut JoinSet::new());
        let events = random_run(&mut random, !is_sound);
        let address = serve(&events, through, is_stored, tasks).await;
        let client = Client::new(&format!("http://{address}/")).unwrap();

        let response = fetch(&client, None, SSE).await;
        let run = is_stored.then(|| location(&response));
        let expected = items(response).await;
        assert_eq!(
            items(fetch(&client, None, EXACT).await).await,
            expected,
            "{events:#?}"
        );
        if through == Through::Transparent {
            let direct = sse_agent(events.iter().map(|event| sse(&[event])).collect());
            assert_eq!(items(fetch(&direct, None, SSE).await).await, expected);
        } else if is_sound {
            let sent = events.iter().filter(|it| !it.contains("keep-alive"));
            assert_eq!((expected.0.len(), expected.1), (sent.count(), None));
        }

        for after in (0..=expected.0.len()).filter(|_| is_stored) {
            let rest = run.as_ref().map(|run| format!("{run}?after={after}"));
            let seen = items(fetch(&client, rest, EXACT).await).await;
            assert_eq!(
                seen,
                (expected.0[after..].to_vec(), expected.1),
                "{after} {events:#?}"
            );
        }

        let binary = messages(&address, "agui-wire.exact-proto, agui-wire.notices").await;
        assert_eq!(
            binary,
            messages(&address, "agui-wire.notices").await,
            "{events:#?}"
        );

        let over_sse = delivered(client.clone().with_protobuf(false)).await;
        assert_eq!(delivered(client).await, over_sse, "{events:#?}");
        if is_sound {
            let socket = Client::new(&format!("ws://{address}/ws")).unwrap();
            assert_eq!(delivered(socket).await, over_sse, "{events:#?}");
            assert!(over_sse.iter().all(Result::is_ok), "{over_sse:?}");
        }
    }
}

#[tokio::test]
async fn the_server_gives_the_same_items() {
    gives_the_same_items(Through::Server, false).await;
    gives_the_same_items(Through::Server, true).await;
}

#[tokio::test]
async fn a_transparent_gateway_gives_the_same_items() {
    gives_the_same_items(Through::Transparent, false).await;
    gives_the_same_items(Through::Transparent, true).await;
}

#[tokio::test]
async fn a_strict_gateway_gives_the_same_items() {
    gives_the_same_items(Through::Strict, false).await;
    gives_the_same_items(Through::Strict, true).await;
}

#[tokio::test]
async fn an_upstream_may_speak_our_binding_too() {
    let (mut random, tasks) = (fastrand::Rng::with_seed(23), &mut JoinSet::new());
    for case in 0..20 {
        let events = random_run(&mut random, false);
        let address = serve(&events, Through::Server, false, tasks).await;
        let agent = Client::new(&format!("http://{address}/")).unwrap();
        let options = gateway::Options::default().with_strict(case % 2 == 0);
        let gateway = agent
            .clone()
            .with_transport(Gateway::new(agent.clone(), options));
        let expected = delivered(agent.with_protobuf(false)).await;
        assert_eq!(delivered(gateway).await, expected, "{events:#?}");
    }
}

#[tokio::test]
async fn a_look_alike_from_a_standard_upstream_stays_a_raw_event() {
    let events = [STARTED, SOUND[11], SOUND[12], FINISHED];
    for flags in MODES {
        let (pair, head) = (Pair::start(flags).await, [("content-type", PROTOBUF)]);
        let response = pair
            .exchange(&[("accept", EXACT)], (200, &head), frames(&events))
            .await;
        assert_eq!(lines(&response, "content-type"), [EXACT]);
        assert_eq!(
            crate::support::events(response.map(Full::new)).await,
            values(&events)
        );
    }
}

#[tokio::test]
async fn only_a_client_that_names_our_type_gets_it() {
    let (tasks, events) = (&mut JoinSet::new(), RUN.map(str::to_owned));
    for through in [Through::Server, Through::Strict, Through::Transparent] {
        let address = serve(&events, through, false, tasks).await;
        let client = Client::new(&format!("http://{address}/")).unwrap();
        let by_wildcard = if through == Through::Transparent {
            SSE
        } else {
            PROTOBUF
        };
        for (accept, expected) in [
            ("*/*".to_owned(), by_wildcard),
            ("application/*".to_owned(), by_wildcard),
            (format!("{EXACT};q=0, {PROTOBUF}"), PROTOBUF),
            (
                format!("{SSE}, {PROTOBUF}, {}", EXACT.to_uppercase()),
                EXACT,
            ),
        ] {
            let request = Request::post("/").header("content-type", "application/json");
            let request = request.header("accept", &accept).body(Full::from(INPUT));
            let response = client.send(request.unwrap()).await.unwrap();
            assert_eq!(lines(&response, "content-type"), [expected], "{accept}");
        }
    }
}

#[tokio::test]
async fn an_agent_that_does_not_know_our_type_is_offered_sse_and_may_repeat_it() {
    let (pair, offer) = (Pair::start(&[]).await, format!("{EXACT}, {SSE}"));
    for label in [SSE, EXACT, &offer] {
        let upstream = async {
            let call = pair.upstream.call().await;
            assert_eq!(call.header("accept"), [&offer]);
            call.answer(200, &[("content-type", label)], sse(&RUN))
                .await;
        };
        let (response, ()) = tokio::join!(pair.gateway.post(&[("accept", EXACT)], INPUT), upstream);
        assert_eq!(events(response).await, values(&RUN));
    }
}

#[tokio::test]
async fn long_ids_keep_every_digit_on_their_way_back_to_the_agent() {
    let events = LONG_IDS.map(str::to_owned);
    let (tasks, direct) = (&mut JoinSet::new(), sse_agent(sse(&LONG_IDS)));
    let mut urls = Vec::new();
    for through in [Through::Server, Through::Transparent, Through::Strict] {
        for is_stored in [false, true] {
            let address = serve(&events, through, is_stored, tasks).await;
            urls.extend([format!("http://{address}/"), format!("ws://{address}/ws")]);
        }
    }
    for client in urls
        .iter()
        .map(|url| Client::new(url).unwrap())
        .chain([direct])
    {
        let mut thread = Thread::new("t", Limits::DEFAULT);
        let mut events = client.run(&thread.next_input("r").unwrap()).await.unwrap();
        while events
            .next_into(&mut thread)
            .await
            .transpose()
            .unwrap()
            .is_some()
        {}
        let next = client.request(&thread.next_input("r2").unwrap()).unwrap();
        let state = r#""state":{"channel":1234567890123456789,"seenAt":1767225600123456789,"reply":-9007199254740993}"#;
        assert!(
            str::from_utf8(next.body()).unwrap().contains(state),
            "{next:?}"
        );
    }
    for (flags, status) in [(&["--to=frames"][..], 1), (&["--to=frames", "--lossy"], 0)] {
        let output = program().args(["run", &urls[0]]).args(flags).output();
        assert_eq!(soon(output).await.unwrap().status.code(), Some(status));
    }
    for url in &urls {
        let output = soon(program().args(["run", url]).output()).await.unwrap();
        assert_eq!(
            str::from_utf8(&output.stdout).unwrap(),
            LONG_IDS.join("\n") + "\n"
        );
    }
}
