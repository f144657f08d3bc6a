//! Certificates, and a tunnel that gives any client TLS.

use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;

use super::block_on;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// In PEM.
pub struct Identity {
    pub cert: String,
    pub key: String,
}

fn request(name: &str) -> CertificateParams {
    let mut request = CertificateParams::new(["localhost".into()]).unwrap();
    request.distinguished_name = DistinguishedName::new();
    request.distinguished_name.push(DnType::OrganizationName, "Acme, Inc.");
    request.distinguished_name.push(DnType::CommonName, name);
    request
}

impl Authority {
    pub fn generate() -> Self {
        let mut request = request("authority");
        request.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(request, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// For `localhost`, with the subject `CN=name,O=Acme\, Inc.`.
    pub fn issue(&self, name: &str) -> Identity {
        let key = KeyPair::generate().unwrap();
        Identity { cert: request(name).signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }

    /// A client that trusts only this authority.
    pub fn client(&self, version: &'static SupportedProtocolVersion, own: Option<&Identity>) -> TlsClient {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[expect(deprecated, reason = "it is the provider that the broker has")]
        let config = ClientConfig::builder_with_protocol_versions(&[version]).with_root_certificates(roots);
        let config = match own {
            None => config.with_no_client_auth(),
            Some(Identity { cert, key }) => {
                let chain = vec![CertificateDer::from_pem_slice(cert.as_bytes()).unwrap()];
                config
                    .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap())
                    .unwrap()
            }
        };
        TlsClient(Arc::new(config).into())
    }
}

impl Identity {
    pub fn save(&self, cert: &str, key: &str) {
        fs::write(cert, &self.cert).and_then(|()| fs::write(key, &self.key)).unwrap();
    }
}

pub struct TlsClient(TlsConnector);

impl TlsClient {
    /// Goes through a handshake, and gives an address at which one plain client can take the connection over.
    #[track_caller]
    pub fn tunnel(&self, to: SocketAddr) -> Option<SocketAddr> {
        block_on(async {
            let stream = TcpStream::connect(to).await.unwrap();
            let mut stream = self.0.connect("localhost".try_into().unwrap(), stream).await.ok()?;
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            tokio::spawn(
                async move { copy_bidirectional(&mut listener.accept().await?.0, &mut stream).await },
            );
            Some(address)
        })
    }
}
