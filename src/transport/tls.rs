//! TLS handshakes, with the certificates that are in their files just then.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{
    CertificateError, InconsistentKeys, InvalidMessage, OtherError, ProtocolVersion, RootCertStore,
    ServerConfig,
};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsAcceptor;

use super::subject::{LoginName, Subject};
use super::{Arrival, Stream};
use crate::files::read_up_to;
use crate::model::TlsSession;

const MAX_MIB: u64 = 1;

#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// With none, no client is asked for a certificate.
    pub clients: Option<ClientCertificates>,
}

#[derive(Clone, Debug)]
pub struct ClientCertificates {
    pub ca: PathBuf,
    pub are_required: bool,
    pub login_name: LoginName,
}

/// One listener's TLS. Its files are read for each handshake, which costs far less than the handshake itself
/// and needs no timer, signal or trust in the times of files.
pub struct Tls(Arc<Mutex<Loaded>>);

struct Loaded {
    files: TlsFiles,
    /// What they last held, usable or not, so that each change is logged once.
    seen: Result<Contents, String>,
    config: Arc<ServerConfig>,
}

#[derive(PartialEq)]
struct Contents {
    cert: Vec<u8>,
    key: Vec<u8>,
    ca: Vec<u8>,
}

impl Tls {
    /// The error is a whole message for a person.
    pub fn load(files: TlsFiles) -> Result<Self, String> {
        let contents = files.read()?;
        let config = files.configure(&contents)?;
        Ok(Self(Arc::new(Mutex::new(Loaded { files, seen: Ok(contents), config }))))
    }

    pub async fn accept(&self, stream: TcpStream, arrival: &mut Arrival) -> io::Result<Stream> {
        let mut loaded = self.0.clone().lock_owned().await;
        let login_name = loaded.files.clients.as_ref().map(|clients| clients.login_name).unwrap_or_default();
        let config = spawn_blocking(move || loaded.refresh()).await?;
        let stream = TlsAcceptor::from(config).accept(stream).await?;

        let session = stream.get_ref().1;
        let subject = session.peer_certificates().and_then(|chain| Subject::of(chain.first()?));
        arrival.certified = subject.as_ref().map(|subject| subject.name(login_name).into());
        let is_old = session.protocol_version() == Some(ProtocolVersion::TLSv1_2);
        let cipher = session.negotiated_cipher_suite().and_then(|cipher| cipher.suite().as_str());
        arrival.tls = Some(Box::new(TlsSession {
            version: if is_old { "tlsv1.2" } else { "tlsv1.3" }.into(),
            cipher: cipher.unwrap_or_default().into(),
            subject: subject.map(|subject| subject.name(LoginName::Subject)),
        }));
        Ok(stream.into())
    }
}

/// What a client has to change, if its handshake has failed for one of the usual reasons.
pub fn mistake(error: &io::Error) -> Option<&'static str> {
    match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            Some("it does not speak TLS (its URL needs amqps:// or https:// for this port)")
        }
        other => certificate_fault(other),
    }
}

/// In plain words, what is wrong with a certificate that `openssl` has made with its defaults.
pub fn certificate_fault(error: &rustls::Error) -> Option<&'static str> {
    let rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(cause))) = error else {
        return None;
    };
    match cause.downcast_ref()? {
        webpki::Error::CaUsedAsEndEntity => {
            Some("its certificate is an authority's (make one with basicConstraints=CA:FALSE)")
        }
        webpki::Error::UnsupportedCertVersion => Some(
            "its certificate is not X.509 v3 (make one with an extension, such as basicConstraints=CA:FALSE)",
        ),
        _ => None,
    }
}

impl Loaded {
    fn refresh(&mut self) -> Arc<ServerConfig> {
        let contents = self.files.read();
        if contents != self.seen {
            match contents.as_ref().map_err(String::clone).and_then(|new| self.files.configure(new)) {
                Ok(config) => {
                    self.config = config;
                    tracing::info!("the TLS files have changed, and new connections use them");
                }
                Err(cause) => tracing::warn!("keeping the TLS certificates from before: {cause}"),
            }
            self.seen = contents;
        }
        self.config.clone()
    }
}

impl TlsFiles {
    fn read(&self) -> Result<Contents, String> {
        let ca = self.clients.as_ref().map(|clients| read("tls_client_ca", &clients.ca)).transpose()?;
        let (cert, key) = (read("tls_cert", &self.cert)?, read("tls_key", &self.key)?);
        Ok(Contents { cert, key, ca: ca.unwrap_or_default() })
    }

    fn configure(&self, contents: &Contents) -> Result<Arc<ServerConfig>, String> {
        let chain = certificates(&contents.cert).map_err(|cause| unusable("tls_cert", &self.cert, cause))?;
        let bad_key = |cause: &str| unusable("tls_key", &self.key, cause);
        // The parser's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(&contents.key)
            .map_err(|_| bad_key("it holds no private key in PEM, or one with a passphrase"))?;
        let verifier = match &self.clients {
            Some(clients) => clients
                .verifier(&contents.ca)
                .map_err(|cause| unusable("tls_client_ca", &clients.ca, cause))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_client_cert_verifier(verifier).with_single_cert(chain, key));
        config.map(Arc::new).map_err(|error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
                bad_key(&format!("it is not the key of the first certificate in {}", self.cert.display()))
            }
            rustls::Error::InvalidCertificate(cause) => unusable(
                "tls_cert",
                &self.cert,
                format!("its first certificate is not valid X.509 v3: {cause}"),
            ),
            _ => bad_key("it is not RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519"),
        })
    }
}

impl ClientCertificates {
    fn verifier(&self, pem: &[u8]) -> Result<Arc<dyn ClientCertVerifier>, String> {
        let mut roots = RootCertStore::empty();
        certificates(pem)?
            .into_iter()
            .try_for_each(|root| roots.add(root))
            .map_err(|cause| cause.to_string())?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let verifier = if self.are_required { verifier } else { verifier.allow_unauthenticated() };
        verifier.build().map_err(|cause| cause.to_string())
    }
}

#[expect(deprecated, reason = "it has no post-quantum key exchange, as docs/security.md says")]
pub fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => {
            Err("it holds no certificate in PEM, from -----BEGIN CERTIFICATE----- on")
        }
        all => all.map_err(|_| "its PEM is damaged or cut short"),
    }
}

fn read(setting: &str, path: &Path) -> Result<Vec<u8>, String> {
    let bytes = read_up_to(path, MAX_MIB).map_err(|cause| unusable(setting, path, cause))?;
    // A byte order mark would hide the first certificate from the parser.
    Ok(bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes).to_vec())
}

fn unusable(setting: &str, path: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot use {} as {setting}: {cause}", path.display())
}
