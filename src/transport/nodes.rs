//! TLS 1.3 between the nodes of a cluster. The secret is stretched into one Ed25519 key, which each end must show that
//! it has, as a raw public key (RFC 7250). So there is no certificate to make or to renew.

use std::io;
use std::sync::Arc;

use argon2::Argon2;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error,
    ServerConfig, SignatureScheme,
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use super::provider;

/// The versions of the protocol between nodes, the newest first.
const PROTOCOLS: [&[u8]; 1] = [b"hutchmq-cluster/1"];

const SALT: &[u8] = b"HutchMQ cluster key";

/// What goes before an Ed25519 key in PKCS #8 (RFC 8410).
const KEY_HEAD: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

#[derive(Clone)]
pub struct NodeTls {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl NodeTls {
    /// It takes a moment, so that a guess at the secret does too.
    pub fn new(secret: &str) -> Result<Self, Error> {
        let mut seed = [0; 32];
        let stretched = Argon2::default().hash_password_into(secret.as_bytes(), SALT, &mut seed);
        stretched.map_err(|error| Error::General(error.to_string()))?;
        let key = provider()
            .key_provider
            .load_private_key(PrivateKeyDer::Pkcs8([&KEY_HEAD[..], &seed].concat().into()))?;
        let public = CertificateDer::from(key.public_key().expect("ring's keys have one").to_vec());
        let (verifier, key) =
            (Arc::new(SameKey(public.clone())), Arc::new(CertifiedKey::new(vec![public], key)));

        let mut server = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key.clone())));
        let mut client = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key)));
        [server.alpn_protocols, client.alpn_protocols] = [(); 2].map(|()| PROTOCOLS.map(Vec::from).into());
        (server.send_tls13_tickets, client.resumption, client.enable_sni) =
            (0, Resumption::disabled(), false);
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }

    /// A name is resolved anew each time.
    pub async fn connect(&self, address: &str) -> io::Result<client::TlsStream<TcpStream>> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let name = ServerName::from(stream.peer_addr()?.ip());
        self.connector.connect(name, stream).await.map_err(explain)
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<server::TlsStream<TcpStream>> {
        self.acceptor.accept(stream).await.map_err(explain)
    }
}

fn explain(error: io::Error) -> io::Error {
    io::Error::other(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Error::InvalidCertificate(_) | Error::AlertReceived(AlertDescription::AccessDenied)) => {
            "it has another cluster secret"
        }
        Some(
            Error::NoApplicationProtocol | Error::AlertReceived(AlertDescription::NoApplicationProtocol),
        ) => "its version of HutchMQ cannot be in a cluster with this one",
        Some(_) => "it is not a node's --cluster port, or does not speak as a node does",
        None => return error,
    })
}

#[derive(Debug)]
struct SameKey(CertificateDer<'static>);

impl SameKey {
    fn check(&self, shown: &CertificateDer<'_>) -> Result<(), Error> {
        if *shown == self.0 { Ok(()) } else { Err(CertificateError::ApplicationVerificationFailure.into()) }
    }
}

/// What both kinds of verifier have.
macro_rules! signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("nodes speak TLS 1.3".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &provider().signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &self.0.as_ref().into(), signed, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(shown).map(|()| ServerCertVerified::assertion())
    }

    signatures!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(shown).map(|()| ClientCertVerified::assertion())
    }

    signatures!();
}
