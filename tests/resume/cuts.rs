//! Our client and `run`, over sockets that are cut at random bytes.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agui_wire::client::{self, Client};
use agui_wire::codec::Item;
use agui_wire::resume::{Options, Resumable};
use agui_wire::server::{self, AgentService, BoxError, Run, RunRequest, Server};
use agui_wire::{Event, Json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::stores::Stores;
use crate::support::soon;

on_every_store!(a_thousand_cuts_lose_and_repeat_nothing);

const TOKENS: usize = 100;

fn token(index: usize) -> String {
    format!(
        "{index} é潮🌊\n{}",
        (index * index * 7919).to_string().repeat(index % 9)
    )
}

/// Sends tokens in bursts, among events that only SSE can carry. Told to wait, it never finishes.
async fn agent(request: RunRequest, run: Run) -> Result<(), BoxError> {
    run.start().await?;
    let text = run.text().await?;
    if request.uri().path() == "/wait" {
        run.cancelled().await;
        return Ok(());
    }
    for index in 0..TOKENS {
        text.push(&token(index)).await?;
        if index % 20 == 0 {
            run.forward(&Item::Open(r#"{"type":"FUTURE"}"#.parse::<Json>()?))
                .await?;
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
    text.end().await?;
    Ok(run.finish().await?)
}

struct Site {
    address: SocketAddr,
    calls: Arc<AtomicUsize>,
    cuts: Arc<AtomicUsize>,
}

/// Two servers behind a proxy that picks one for each connection, and cuts it after `bytes`.
async fn site(stores: &Stores, bytes: std::ops::Range<u64>) -> Site {
    let (calls, cuts) = (Arc::<AtomicUsize>::default(), Arc::<AtomicUsize>::default());
    let mut servers = Vec::new();
    for gzip in [false, true] {
        let calls = calls.clone();
        let counted = AgentService::new(move |request, run| {
            calls.fetch_add(1, SeqCst);
            agent(request, run)
        });
        let server = server::Options::default().with_keep_alive(Duration::from_millis(1));
        let options = Options::default().with_server(server.with_gzip(gzip));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        servers.push(listener.local_addr().unwrap());
        tokio::spawn(
            Server::new(Resumable::new(
                counted,
                stores.connect(),
                options.with_single_user(),
            ))
            .serve(listener),
        );
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, counter) = (listener.local_addr().unwrap(), cuts.clone());
    tokio::spawn(async move {
        let mut dice = fastrand::Rng::with_seed(7);
        loop {
            let (client, _) = listener.accept().await.unwrap();
            let server = TcpStream::connect(servers[dice.usize(..2)]).await.unwrap();
            tokio::spawn(cut(
                client,
                server,
                dice.u64(bytes.clone()),
                counter.clone(),
            ));
        }
    });
    Site {
        address,
        calls,
        cuts,
    }
}

/// The head of an answer to a POST is spared, since nothing can be rejoined without it.
async fn cut(mut client: TcpStream, mut server: TcpStream, bytes: u64, cuts: Arc<AtomicUsize>) {
    client.set_nodelay(true).unwrap();
    let ((mut requests, mut to_client), (responses, mut to_server)) =
        (client.split(), server.split());
    let is_posting = Mutex::new(false);
    let up = async {
        let mut buffer = [0; 4096];
        while let Ok(read @ 1..) = requests.read(&mut buffer).await {
            *is_posting.lock().unwrap() |= buffer.starts_with(b"POST");
            to_server.write_all(&buffer[..read]).await?;
        }
        Ok::<_, std::io::Error>(())
    };
    let down = async {
        let (mut responses, mut left) = (BufReader::new(responses), bytes);
        while left > 0 && !responses.fill_buf().await?.is_empty() {
            let mut piece = Vec::new();
            if std::mem::take(&mut *is_posting.lock().unwrap()) {
                while !piece.ends_with(b"\r\n\r\n") {
                    piece.push(responses.read_u8().await?);
                }
            } else {
                piece.extend(responses.buffer().iter().take(left as usize));
                responses.consume(piece.len());
                left -= piece.len() as u64;
            }
            to_client.write_all(&piece).await?;
        }
        cuts.fetch_add(usize::from(left == 0), SeqCst);
        Ok::<_, std::io::Error>(())
    };
    let _ = tokio::select! { result = up => result, result = down => result };
}

async fn a_thousand_cuts_lose_and_repeat_nothing(stores: Stores) {
    let site = site(&stores, 1..2500).await;
    let (mut runs, mut rejoins) = (0, 0);
    let expected: Vec<_> = (0..TOKENS).map(token).collect();
    while rejoins < 1000 {
        let some = (0..8).map(async |index| {
            let client = Client::new(&format!("http://{}/", site.address)).unwrap();
            let mut events = client
                .with_protobuf(index % 2 == 0)
                .run(&client::input("Hi"))
                .await
                .unwrap();
            let mut tokens = Vec::new();
            while let Some(event) = events.next().await {
                if let Event::TextMessageContent(content) = event.unwrap() {
                    tokens.push(content.delta.to_string());
                }
            }
            assert!(tokens == expected, "{tokens:?}");
            events.rejoins() as usize
        });
        rejoins += futures_util::future::join_all(some)
            .await
            .iter()
            .sum::<usize>();
        runs += 8;
    }
    assert!(site.cuts.load(SeqCst) >= 1000);
    assert_eq!(site.calls.load(SeqCst), runs);
}

fn run(site: &Site, path: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_agui-wire"));
    command.args([
        "run",
        &format!("http://{}{path}", site.address),
        "-H",
        "Authorization: key",
    ]);
    command.kill_on_drop(true);
    command
}

#[tokio::test]
async fn the_run_command_rejoins_unless_told_not_to() {
    let site = site(&Stores::memory(), 800..1200).await;
    let output = soon(run(&site, "/").output()).await.unwrap();
    assert!(output.status.success(), "{output:?}");
    let events = str::from_utf8(&output.stdout)
        .unwrap()
        .lines()
        .map(serde_json::from_str);
    let events: Vec<serde_json::Value> = events.map(Result::unwrap).collect();
    let tokens = events.iter().filter_map(|event| event["delta"].as_str());
    assert!(tokens.eq((0..TOKENS).map(token)));
    assert!(site.cuts.load(SeqCst) > 0 && site.calls.load(SeqCst) == 1);

    let output = soon(run(&site, "/").args(["--rejoin-timeout", "0"]).output()).await;
    assert_eq!(output.unwrap().status.code(), Some(1));
}

#[cfg(unix)]
#[tokio::test]
async fn interrupting_the_run_command_cancels_the_run() {
    let site = site(&Stores::memory(), 1 << 30..1 << 31).await;
    let mut child = run(&site, "/wait")
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    let mut text = String::new();
    soon(output.read_line(&mut text)).await.unwrap();
    let kill = format!("kill -INT {}", child.id().unwrap());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .await
            .unwrap()
            .success()
    );
    soon(output.read_to_string(&mut text)).await.unwrap();
    assert!(text.ends_with("{\"type\":\"cancelled\"}}\n"), "{text}");
    assert_eq!(soon(child.wait()).await.unwrap().code(), Some(1));
}
