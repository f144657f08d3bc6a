//! Reaching a broker by `https://` and `amqps://`.

use std::fs;

use tempfile::TempDir;

use super::run::{cli, offline};
use crate::support::{Authority, Broker, Process};

#[test]
fn commands_speak_tls_to_a_broker_that_they_can_trust() {
    let (authority, folder) = (Authority::generate(), TempDir::new().unwrap());
    let [cert, key, ca, other] =
        ["cert", "key", "ca", "other"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    authority.issue("broker").save(&cert, &key);
    fs::write(&ca, authority.pem()).and_then(|()| fs::write(&other, Authority::generate().pem())).unwrap();
    let listen = ["--amqps", "127.0.0.1:0", "--https", "127.0.0.1:0"];
    let broker = Process::start_with(&[listen, ["--tls-cert", &cert, "--tls-key", &key]].concat());
    let https = format!("https://localhost:{}", broker.address("HTTP over TLS").port());
    let amqps = format!("amqps://localhost:{}", broker.address("AMQP over TLS").port());

    for (line, url) in [("queue declare q --url", &https), ("publish --key q x --amqp-url", &amqps)] {
        let run = || offline(line).arg(url);
        run().arg("--ca-file").arg(&ca).succeeds();
        run().env("SSL_CERT_FILE", &ca).succeeds();
        run().fails(&["no TLS", "--ca-file"]);
        run().env("SSL_CERT_FILE", &ca).env("HUTCHMQ_CA_FILE", &other).fails(&["no TLS", "--ca-file"]);
        run().env("HUTCHMQ_CA_FILE", &key).fails(&["holds no certificate"]);
        offline(line)
            .arg(&url.replace("localhost", "127.0.0.1"))
            .env("HUTCHMQ_CA_FILE", &ca)
            .fails(&["for the host"]);
    }
    offline(&format!("status --url https://{}", broker.http)).fails(&["use http://"]);

    // More than the sockets hold, so that TLS has to wait for them.
    let body = "x".repeat(12 << 20);
    offline(&format!("publish --key q --file - --amqp-url {amqps} --ca-file {ca}")).input(&body).succeeds();
    let new = Broker::start();
    cli(&new, &format!("migrate --messages --from {https} --from-ca-file {ca}")).succeeds();
    assert!(new.connect().drain("q") == ["x", "x", &body]);
}

#[test]
fn an_authority_as_the_brokers_certificate_is_named_as_the_cause() {
    let (folder, key) = (TempDir::new().unwrap(), rcgen::KeyPair::generate().unwrap());
    let mut subject = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
    subject.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let both = folder.path().join("both.pem").to_str().unwrap().to_owned();
    fs::write(&both, subject.self_signed(&key).unwrap().pem() + &key.serialize_pem()).unwrap();
    let broker = Process::start_with(&["--https", "127.0.0.1:0", "--tls-cert", &both, "--tls-key", &both]);
    let url = format!("https://localhost:{}", broker.address("HTTP over TLS").port());
    offline(&format!("status --url {url} --ca-file {both}")).fails(&["is an authority's", "CA:FALSE"]);
}
