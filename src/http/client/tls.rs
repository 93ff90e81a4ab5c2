//! Whom the client trusts, and who it says that it is.

use std::sync::Arc;

use hyper_rustls::ConfigBuilderExt;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::Error;

#[derive(Clone, Default)]
pub(super) struct Tls {
    /// `None` trusts the system's.
    roots: Option<Arc<RootCertStore>>,
    identity: Option<Arc<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>>,
}

impl Tls {
    pub(super) fn trust(&mut self, pem: &[u8]) -> Result<(), Error> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(pem)? {
            (roots.add(certificate)).map_err(unusable("a root certificate is unusable"))?;
        }
        self.roots = Some(roots.into());
        Ok(())
    }

    pub(super) fn identify(&mut self, chain: &[u8], key: &[u8]) -> Result<(), Error> {
        // The parser's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| Error::invalid("expected an unencrypted private key in PEM"))?;
        self.identity = Some(Arc::new((certificates(chain)?, key)));
        self.config(false).map(drop)
    }

    /// The system's roots are read only if `is_needed`, as plain HTTP must work where there are none.
    pub(super) fn config(&self, is_needed: bool) -> Result<ClientConfig, Error> {
        let provider = CryptoProvider::get_default().cloned();
        #[allow(
            deprecated,
            reason = "ring builds anywhere; a program can install another"
        )]
        let provider = provider.unwrap_or_else(|| ring::default_provider().into());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable("cannot set up TLS"))?;
        let builder = match &self.roots {
            Some(roots) => builder.with_root_certificates(roots.clone()),
            None if is_needed => (builder.with_native_roots())
                .map_err(unusable("cannot read the system's root certificates"))?,
            None => builder.with_root_certificates(RootCertStore::empty()),
        };
        match self.identity.as_deref() {
            Some((chain, key)) => (builder.with_client_auth_cert(chain.clone(), key.clone_key()))
                .map_err(unusable("the client certificate or its key is unusable")),
            None => Ok(builder.with_no_client_auth()),
        }
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    (certificates.ok().filter(|all| !all.is_empty()))
        .ok_or_else(|| Error::invalid("expected one or more certificates in PEM"))
}

fn unusable<E: Into<super::BoxError>>(message: &str) -> impl FnOnce(E) -> Error {
    move |cause| Error::invalid(message).caused_by(cause)
}
