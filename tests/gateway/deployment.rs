//! The set-ups that docs/gateway.md describes: TLS, a store from the environment, and nginx.

use std::net::SocketAddr;
use std::sync::Arc;

use agui_wire::client::Client;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tempfile::NamedTempFile;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio_rustls::TlsAcceptor;

use crate::process::{Gateway, Process, program};
use crate::resumable::assert_cancelled;
use crate::stores::{PASSWORD, Redis};
use crate::support::*;

/// TLS in front of a plain server. Like a load balancer, it prefers HTTP/2.
pub struct Secured {
    pub address: SocketAddr,
    certificate: NamedTempFile,
}

impl Secured {
    pub async fn start(plain: SocketAddr) -> Self {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let certificate = NamedTempFile::new().unwrap();
        std::fs::write(&certificate, certified.cert.pem()).unwrap();
        let key = PrivateKeyDer::try_from(certified.signing_key.serialize_der()).unwrap();
        #[allow(deprecated, reason = "the program uses ring")]
        let provider = rustls::crypto::ring::default_provider().into();
        let config = ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap();
        let chain = vec![certified.cert.into()];
        let mut config = config
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];

        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = acceptor.accept(socket);
                tokio::spawn(async move {
                    let mut outside = handshake.await?;
                    copy_bidirectional(&mut outside, &mut TcpStream::connect(plain).await?).await
                });
            }
        });
        Self {
            address,
            certificate,
        }
    }

    /// The program, trusting this certificate and no other.
    pub fn trusted_by(&self) -> Command {
        let mut program = program();
        (program.env("SSL_CERT_FILE", self.certificate.path())).env_remove("SSL_CERT_DIR");
        program
    }
}

/// nginx in front of a gateway.
pub struct Nginx {
    pub address: SocketAddr,
    _running: (Process, tempfile::TempDir),
}

impl Nginx {
    /// Its settings are those on a page of the manual, and `more`.
    pub async fn start(page: &str, more: &str, gateway: &Gateway) -> Self {
        let (_, page) = page.split_once("```nginx").unwrap();
        let (settings, _) = page.split_once("```").unwrap();
        let settings = settings.replace("http://127.0.0.1:8080", &gateway.url);
        assert!(settings.contains(&gateway.url));

        let (folder, address) = (
            tempfile::tempdir().unwrap(),
            Upstream::start().await.address(),
        );
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let paths = paths
            .map(|name| format!("{name}_temp_path {name};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {paths} server {{ listen {address}; {more} {settings} }} }}"
        );
        std::fs::write(folder.path().join("nginx.conf"), config).unwrap();
        let mut nginx = Command::new("nginx");
        let process = Process::start(
            nginx
                .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
                .arg(folder.path()),
        );
        eventually(async || TcpStream::connect(address).await.is_ok()).await;
        Self {
            address,
            _running: (process, folder),
        }
    }
}

#[tokio::test]
async fn an_https_upstream_must_be_trusted_and_gets_http1() {
    let upstream = Upstream::start().await;
    let secured = Secured::start(upstream.address()).await;
    let url = format!("https://{}", secured.address);

    let another = Secured::start(upstream.address()).await;
    let wary = Gateway::start_as(&mut another.trusted_by(), &url, &[]).await;
    assert_eq!(wary.post(&[], INPUT).await.status(), 502);
    wary.process.says("invalid peer certificate").await;

    let gateway = Gateway::start_as(&mut secured.trusted_by(), &url, &[]).await;
    let pair = Pair::of(upstream, gateway);
    assert_eq!(pair.relay(PROTOBUF, sse(&RUN)).await, values(&RUN));
}

#[tokio::test]
async fn an_unusable_store_in_the_environment_is_named_and_not_shown() {
    use std::os::unix::ffi::OsStrExt;
    for (url, cure) in [
        (&b"sql://:hunter2@127.0.0.1"[..], "expected redis://"),
        (b"hunter2\xff", "UTF-8"),
        (b"redis://:hunter2/a+b=@127.0.0.1:1", "/ as %2F"),
        (b"redis-cluster://:hunter2/@127.0.0.1:1", "/ as %2F"),
        // To a parser this is a host, a port and a fragment.
        (b"redis://127.0.0.1:1#hunter2@127.0.0.1:2", "# as %23"),
    ] {
        let mut program = program();
        program.env("AGUI_WIRE_STORE", std::ffi::OsStr::from_bytes(url));
        program.args([
            "gateway",
            "--resumable",
            "--single-user",
            "--listen=0",
            "--upstream=http://127.0.0.1:1",
        ]);
        let mut process = Process::start(&mut program);
        eventually(async || !process.log().is_empty()).await;
        let log = process.log();
        assert!(
            log.contains("AGUI_WIRE_STORE") && log.contains(cure) && !log.contains("hunter2"),
            "{log}"
        );
        assert_eq!(process.exit().await.code(), Some(2));
    }
}

#[tokio::test]
async fn an_empty_store_in_the_environment_is_unset() {
    let (upstream, mut program) = (Upstream::start().await, program());
    let program = program.env("AGUI_WIRE_STORE", "");
    let gateway = Gateway::start_as(program, &upstream.url, &["--resumable"]).await;
    let pair = Pair::of(upstream, gateway);
    assert_eq!(pair.relay(PROTOBUF, sse(&RUN)).await, values(&RUN));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn gateways_share_a_store_over_tls_from_the_environment() {
    let (redis, upstream) = tokio::join!(Redis::start(), Upstream::start());
    let secured = Secured::start(([127, 0, 0, 1], redis.port).into()).await;
    let start = async |mut program: Command| {
        let url = format!("rediss://:{PASSWORD}@{}/3", secured.address);
        // With no heartbeat, news can only come through the subscription.
        let flags = ["--resumable", "--lease=24h", "--max-unattended=24h"];
        Gateway::start_as(program.env("AGUI_WIRE_STORE", url), &upstream.url, &flags).await
    };
    let wary = start(Secured::start(upstream.address()).await.trusted_by()).await;
    assert_eq!(wary.post(ADA, INPUT).await.status(), 503);

    let (gateway, other) = tokio::join!(start(secured.trusted_by()), start(secured.trusted_by()));
    let pair = Pair::of(upstream, gateway);
    let (response, mut call) = pair.open(ADA, &RUN[..2]).await;
    let mut stream = Stream::of(other.rejoin(&location(&response), 0, ADA).await).await;
    stream.expect(&RUN[..2]).await;
    call.send(sse(&RUN[2..])).await;
    stream.expect(&RUN[2..]).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn the_documented_nginx_settings_carry_a_resumable_run() {
    let mut pair = Pair::start(&["--resumable", "--path-prefix", "/agent"]).await;
    let nginx = Nginx::start(include_str!("../../docs/gateway.md"), "", &pair.gateway).await;
    pair.gateway.client = Client::new(&format!("http://{}", nginx.address)).unwrap();

    // It is over nginx's default limit.
    let input = INPUT.to_owned() + &" ".repeat(2 << 20);
    let (response, mut call) = tokio::join!(
        pair.gateway.send("POST", "/agent/chat", ADA, &input),
        async {
            let mut call = pair.upstream.call().await;
            call.begin(200, &[("content-type", SSE)]).await;
            call
        }
    );
    assert_eq!(call.line(), "POST /chat HTTP/1.1");
    assert_eq!(call.header("x-forwarded-for"), ["127.0.0.1, 127.0.0.1"]);
    let run = location(&response);
    call.send(sse(&RUN[..2])).await;
    Stream::of(response).await.expect(&RUN[..2]).await;

    let binary = [ADA[0], ("accept", PROTOBUF)];
    let mut stream = Stream::of(pair.gateway.rejoin(&run, 1, &binary).await).await;
    stream.expect(&RUN[1..2]).await;
    assert_eq!(pair.gateway.cancel(&run, ADA).await, 202);
    assert_cancelled(&stream.rest().await);
}
