//! HTTPS, with a certificate made for the test.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agui_wire::client::{self, Client, ErrorKind};
use agui_wire::server::Options;
use rcgen::{Certificate, CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// A certificate of this name is a CA's, as `openssl req -x509` makes by default.
const AUTHORITY: &str = "authority";

fn certify(name: &str) -> CertifiedKey<KeyPair> {
    let signing_key = KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
    if name == AUTHORITY {
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    }
    let cert = params.self_signed(&signing_key).unwrap();
    CertifiedKey { cert, signing_key }
}

/// A TLS front for our server, and its certificate. With a `visitor`, it admits nobody else.
async fn secured(
    name: &str,
    protocol: &str,
    visitor: Option<&Certificate>,
) -> (SocketAddr, String) {
    let verifier = visitor.map_or(WebPkiClientVerifier::no_client_auth(), |visitor| {
        let mut roots = RootCertStore::empty();
        roots.add(visitor.der().clone()).unwrap();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        verifier.build().unwrap()
    });
    let certified = certify(name);
    let key = PrivateKeyDer::try_from(certified.signing_key.serialize_der()).unwrap();
    let config =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_client_cert_verifier(verifier);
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
    (address, certified.cert.pem())
}

#[allow(deprecated, reason = "the client uses ring")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn trusting(address: SocketAddr, root: &str) -> Client {
    https(address).with_root_certificates(root).unwrap()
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
        let (address, root) = secured("127.0.0.1", protocol, None).await;
        let client = trusting(address, &root);
        let events = client.run(&client::input("Hi")).await.unwrap();
        assert_eq!(events.head().version, version);
        assert_eq!(drain(events).await.finished().tags(), HELLO);
    }
}

#[tokio::test]
async fn a_certificate_must_be_trusted_and_name_the_host() {
    let (address, _) = secured("127.0.0.1", "h2", None).await;
    let error = call(&https(address)).await.error.unwrap();
    assert!(format!("{error:?}").contains("certificate"), "{error:?}");

    let (address, root) = secured("other.invalid", "h2", None).await;
    let error = call(&trusting(address, &root))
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
    let client = trusting(mute, &certify("127.0.0.1").cert.pem());
    let client = client.with_connect_timeout(Duration::from_millis(50));
    let error = soon(call(&client)).await.failed(ErrorKind::Connect);
    assert!(
        format!("{error:?}").contains("connect timeout"),
        "{error:?}"
    );
}

#[tokio::test]
async fn a_server_that_asks_is_shown_the_clients_certificate() {
    let visitor = certify("visitor");
    let (address, root) = secured("127.0.0.1", "h2", Some(&visitor.cert)).await;
    assert!(call(&trusting(address, &root)).await.error.is_some());

    let (address, root) = secured("127.0.0.1", "h2", Some(&visitor.cert)).await;
    let (chain, key) = (visitor.cert.pem(), visitor.signing_key.serialize_pem());
    let client = trusting(address, &root).with_client_certificate(chain, key);
    assert_eq!(call(&client.unwrap()).await.finished().tags(), HELLO);
}

#[test]
fn unusable_certificates_and_keys_are_refused_at_once_and_not_shown() {
    let client = || https(([127, 0, 0, 1], 1).into());
    let chain = certify("one").cert.pem();
    let other_key = certify("another").signing_key.serialize_pem();
    let garbled = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for refused in [
        client().with_root_certificates(""),
        client().with_root_certificates(garbled),
        client().with_root_certificates(&other_key),
        client().with_client_certificate("", &other_key),
        client().with_client_certificate(&chain, &other_key),
        client().with_client_certificate(&chain, "-----BEGIN hunter2\n"),
    ] {
        let error = refused.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn a_cas_certificate_on_a_server_is_refused_with_the_cure() {
    let (address, root) = secured(AUTHORITY, "http/1.1", None).await;
    let error = call(&trusting(address, &root))
        .await
        .failed(ErrorKind::Connect);
    assert!(error.to_string().contains("CA:FALSE"), "{error:#}");
}
