//! Whom the commands trust when a URL asks for TLS.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use ureq::tls::{Certificate, TlsConfig};

use super::error::{Context, Result, error};
use crate::transport::provider;

pub struct Roots(Vec<CertificateDer<'static>>);

impl Roots {
    /// The authorities in `ca_file`, or else the system's.
    pub fn load(ca_file: Option<&Path>) -> Result<Self> {
        let Some(path) = ca_file else { return Ok(Self(rustls_native_certs::load_native_certs().certs)) };
        let roots = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let roots = roots.context(format_args!("cannot read {}", path.display()))?;
        if roots.is_empty() {
            return Err(error!(
                "{} holds no certificate (it must be PEM, with a line -----BEGIN CERTIFICATE-----)",
                path.display()
            ));
        }
        Ok(Self(roots))
    }

    pub fn for_http(self) -> TlsConfig {
        let roots = self.0.iter().map(|root| Certificate::from_der(root).to_owned());
        TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).root_certs(roots.into()).build()
    }

    pub fn for_amqp(self) -> Result<TlsConnector> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(self.0);
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder.with_safe_default_protocol_versions().context("cannot set up TLS")?;
        Ok(Arc::new(builder.with_root_certificates(store).with_no_client_auth()).into())
    }
}
