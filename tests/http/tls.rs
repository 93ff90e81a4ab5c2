//! HTTPS, with a certificate made for the test.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agui_wire::client::{self, Client, ErrorKind};
use agui_wire::server::Options;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// A TLS front for our server, and the configuration that trusts it.
async fn secured(name: &str, protocol: &str) -> (SocketAddr, ClientConfig) {
    let certified = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(certified.signing_key.serialize_der()).unwrap();
    let config =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth();
    let mut config = config
        .with_single_cert(vec![certified.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec![protocol.into()];
    let acceptor = TlsAcceptor::from(Arc::new(config));

    let (plain, (listener, address)) = (serve(Options::default(), hello).await, listen().await);
    tokio::spawn(async move {
        let mut outside = acceptor.accept(listener.accept().await?.0).await?;
        tokio::io::copy_bidirectional(&mut outside, &mut TcpStream::connect(plain).await?).await
    });
    let mut roots = RootCertStore::empty();
    roots.add(certified.cert.der().clone()).unwrap();
    (address, trusting(roots))
}

#[allow(deprecated, reason = "the client uses ring")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn trusting(roots: RootCertStore) -> ClientConfig {
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
}

fn https(address: SocketAddr) -> Client {
    Client::new(&format!("https://{address}/")).unwrap()
}

#[tokio::test]
async fn either_version_of_http_is_negotiated() {
    for (protocol, version) in [
        ("http/1.1", http::Version::HTTP_11),
        ("h2", http::Version::HTTP_2),
    ] {
        let (address, config) = secured("127.0.0.1", protocol).await;
        let client = https(address).with_tls_config(config);
        let events = client.run(&client::input("Hi")).await.unwrap();
        assert_eq!(events.head().version, version);
        assert_eq!(drain(events).await.finished().tags(), HELLO);
    }
}

#[tokio::test]
async fn a_certificate_must_be_trusted_and_name_the_host() {
    let (address, _) = secured("127.0.0.1", "h2").await;
    let error = call(&https(address)).await.error.unwrap();
    assert!(format!("{error:?}").contains("certificate"), "{error:?}");

    let (address, config) = secured("other.invalid", "h2").await;
    let error = call(&https(address).with_tls_config(config))
        .await
        .failed(ErrorKind::Connect);
    assert!(
        format!("{error:?}").contains("not valid for name"),
        "{error:?}"
    );
}

#[tokio::test]
async fn the_connect_timeout_covers_the_handshake() {
    let (_listener, mute) = listen().await;
    let client = https(mute).with_tls_config(trusting(RootCertStore::empty()));
    let client = client.with_connect_timeout(Duration::from_millis(50));
    let error = soon(call(&client)).await.failed(ErrorKind::Connect);
    assert!(
        format!("{error:?}").contains("connect timeout"),
        "{error:?}"
    );
}
