//! Each protocol over TLS, and logins by certificate.

use std::fs;
use std::net::SocketAddr;

use rustls::version::{TLS12, TLS13};
use serde_json::json;
use tempfile::TempDir;

use crate::support::methods::*;
use crate::support::mqtt::{Mqtt, clean};
use crate::support::stomp::Stomp;
use crate::support::{
    Api, Authority, Definitions, NO_PROPERTIES, Process, Raw, TlsClient, Wire, method_frame, wait_for,
};

/// An authority, and the files of a broker that it has certified.
struct Files {
    authority: Authority,
    cert: String,
    key: String,
    ca: String,
    _folder: TempDir,
}

impl Files {
    fn new() -> Self {
        let (authority, folder) = (Authority::generate(), TempDir::new().unwrap());
        let [cert, key, ca] = ["cert.pem", "key.pem", "ca.pem"]
            .map(|name| folder.path().join(name).to_str().unwrap().to_owned());
        authority.issue("broker").save(&cert, &key);
        fs::write(&ca, authority.pem()).unwrap();
        Self { authority, cert, key, ca, _folder: folder }
    }

    fn flags(&self) -> [&str; 8] {
        ["--amqps", "127.0.0.1:0", "--https", "127.0.0.1:0", "--tls-cert", &self.cert, "--tls-key", &self.key]
    }

    fn start(&self, more: &[&str]) -> (Process, SocketAddr) {
        let broker = Process::start_with(&[&self.flags(), more].concat());
        let amqps = broker.address("AMQP over TLS");
        (broker, amqps)
    }

    fn client(&self) -> TlsClient {
        self.authority.client(&TLS13, None)
    }
}

fn dial(client: &TlsClient, address: SocketAddr) -> Raw {
    Raw::dial(client.tunnel(address).expect("the handshake failed"))
}

/// In TLS 1.3 a client learns only after its handshake that it was turned away.
fn is_turned_away(client: &TlsClient, address: SocketAddr) -> bool {
    client
        .tunnel(address)
        .map(Raw::dial)
        .is_none_or(|mut raw| !raw.try_write(b"not AMQP") || raw.read_to_end().is_empty())
}

#[test]
fn messages_and_requests_pass_over_both_versions_beside_the_plain_listeners() {
    let files = Files::new();
    let (mut broker, amqps) = files.start(&[]);
    for version in [&TLS12, &TLS13] {
        let client = files.authority.client(version, None);
        let mut raw = dial(&client, amqps).tuned(131_072, 0);
        raw.call::<queue::DeclareOk>(declare("q"));
        raw.publish(publish("", "q"), NO_PROPERTIES, b"secret");
        raw.call::<connection::CloseOk>(connection::Close::default());
        assert_eq!(raw.read_to_end(), [0; 0]);

        let api = Api::new(format!("http://{}", client.tunnel(broker.address("HTTP over TLS")).unwrap()));
        assert_eq!(api.get("queues/%2F/q").json["messages"], 1);
        assert_eq!(broker.connect().drain("q"), ["secret"]);
    }

    let mut raw = dial(&files.client(), amqps).tuned(131_072, 0);
    broker.stop();
    assert_eq!(raw.expect::<connection::Close>().reply_code, 320);
}

#[test]
fn requests_are_read_while_a_large_answer_is_stuck() {
    let files = Files::new();
    let (broker, amqps) = files.start(&[]);
    let mut raw = dial(&files.client(), amqps).tuned(131_072, 0);
    raw.call::<queue::DeclareOk>(declare("q"));
    let body: Vec<_> = (0..251).cycle().take(12 << 20).collect();
    raw.publish(publish("", "q"), NO_PROPERTIES, &body);
    raw.send(get("q"));
    raw.write(&method_frame(1, queue::Declare { nowait: true, ..declare("later") }));
    wait_for(true, || broker.connect().has_queue("later"));
    raw.expect::<basic::GetOk>();
    assert!(raw.content().body == body);
}

#[test]
fn certificate_logs_in_the_user_that_it_names() {
    let files = Files::new();
    let users = [r"CN=ann,O=Acme\, Inc.", "bob"].map(|name| json!({"name": name, "tags": ["administrator"]}));
    let file = Definitions::of_users(users);
    for (part, known, unknown) in [("distinguished_name", "ann", "bob"), ("common_name", "bob", "ann")] {
        let flags = ["--tls-client-ca", &files.ca, "--tls-login-from", part, "--definitions", file.path()];
        let (_broker, amqps) = files.start(&flags);
        let external = |name: Option<&str>| {
            let own = name.map(|name| files.authority.issue(name));
            let mut raw = dial(&files.authority.client(&TLS13, own.as_ref()), amqps);
            assert_eq!(raw.greet().mechanisms.to_string().contains("EXTERNAL"), name.is_some());
            raw.send(start_ok("EXTERNAL", b"bob"));
            raw
        };
        let mut raw = external(Some(known));
        let offer = raw.expect();
        raw.accept(offer, 131_072, 0).call::<queue::DeclareOk>(declare("q"));
        assert_eq!(external(Some(unknown)).expect::<connection::Close>().reply_code, 403);
        assert_eq!(external(None).expect::<connection::Close>().reply_code, 503);

        let forged = Authority::generate().issue(known);
        assert!(is_turned_away(&files.authority.client(&TLS13, Some(&forged)), amqps));
    }
}

#[test]
fn required_certificate_is_required_for_amqp_only() {
    let files = Files::new();
    let (broker, amqps) = files.start(&["--tls-client-ca", &files.ca, "--tls-require-client-cert"]);
    assert!(is_turned_away(&files.client(), amqps));
    broker.wait_for_log("failed: peer sent no certificates");

    let client = files.authority.client(&TLS13, Some(&files.authority.issue("ann")));
    let _raw = dial(&client, amqps).tuned(131_072, 0);
    let api = Api::new(format!("http://{}", files.client().tunnel(broker.address("HTTP over TLS")).unwrap()));
    let listed = &api.get("connections").json[0];
    assert_eq!([&listed["ssl_protocol"], &listed["peer_cert_subject"]], ["tlsv1.3", r"CN=ann,O=Acme\, Inc."]);
}

#[test]
fn new_certificate_is_taken_up_once_its_key_is_there_and_open_connections_stay() {
    let files = Files::new();
    let (broker, amqps) = files.start(&[]);
    let mut open = dial(&files.client(), amqps).tuned(131_072, 0);
    let next = Authority::generate();
    let identity = next.issue("broker");
    let is_served =
        |address| [files.client(), next.client(&TLS13, None)].map(|by| by.tunnel(address).is_some());

    // As a Windows editor saves it.
    fs::write(&files.cert, format!("\u{FEFF}{}", identity.cert.replace('\n', "\r\n"))).unwrap();
    assert_eq!(is_served(amqps), [true, false]);
    assert_eq!(broker.log().matches("keeping the TLS certificates from before: cannot use").count(), 1);
    fs::remove_file(&files.key).unwrap();
    assert_eq!(is_served(amqps), [true, false]);

    fs::write(&files.key, identity.key).unwrap();
    assert_eq!([amqps, broker.address("HTTP over TLS")].map(is_served), [[false, true]; 2]);
    open.call::<queue::DeclareOk>(declare("q"));
}

#[test]
fn client_that_is_silent_or_at_the_wrong_port_is_dropped() {
    let files = Files::new();
    let (broker, amqps) = files.start(&["--handshake-timeout", "2s"]);
    for mut silent in [amqps, broker.address("HTTP over TLS")].map(Raw::dial) {
        assert_eq!(silent.read_to_end(), [0; 0]);
    }
    broker.wait_for_log("failed: it took longer than 2s");

    let mut plain = Raw::dial(amqps);
    plain.write(b"AMQP\0\0\x09\x01");
    plain.read_to_end();
    broker.wait_for_log("does not speak TLS");
    assert_eq!(files.client().tunnel(broker.amqp), None);
    broker.wait_for_log("speaks TLS, for which there is another port");
}

#[test]
fn wrong_file_stops_the_start_with_its_name_and_the_cause() {
    let files = Files::new();
    let other = files.authority.issue("other");
    let (mut broker, _) = files.start(&["--tls-client-ca", &files.ca]);
    broker.stop();
    let key_line = other.key.lines().nth(1).unwrap();
    let cut_short = other.cert.split("-----END").next().unwrap();
    for (path, content, cause) in [
        (&files.cert, other.key.as_str(), "as tls_cert: it holds no certificate in PEM"),
        (&files.cert, cut_short, "as tls_cert: its PEM is damaged or cut short"),
        (
            &files.cert,
            &other.key.replace("PRIVATE KEY", "CERTIFICATE"),
            "as tls_cert: its first certificate is not",
        ),
        (&files.key, &other.key, "as tls_key: it is not the key of the first certificate"),
        (&files.key, &other.key.replace("PRIVATE", "ENCRYPTED PRIVATE"), "or one with a passphrase"),
        (&files.key, &other.key.replace('\n', "\\n"), "as tls_key: it holds no private key in PEM"),
        (&files.key, &other.cert.replace("CERTIFICATE", "PRIVATE KEY"), "as tls_key: it is not RSA"),
        (&files.ca, "", "as tls_client_ca: it holds no certificate"),
        (&files.ca, &"#".repeat((1 << 20) + 1), "the limit of 1 MiB"),
    ] {
        let right = fs::read(path).unwrap();
        fs::write(path, content).unwrap();
        let message = broker.failed_start();
        assert!(
            message.contains(path) && message.contains(cause) && !message.contains(key_line),
            "{message}"
        );
        fs::write(path, right).unwrap();
    }
}

#[test]
fn certificate_logs_in_clients_of_mqtt_and_stomp_also_over_websocket() {
    let (files, users) = (Files::new(), Definitions::of_users([json!({"name": "ann", "tags": []})]));
    let flags = ["--mqtts=127.0.0.1:0", "--stomps=127.0.0.1:0", "--tls-login-from=common_name"];
    let (broker, _) =
        files.start(&[&flags[..], &["--tls-client-ca", &files.ca, "--definitions", users.path()]].concat());
    let tunnel = |name, service| {
        let client = files.authority.client(&TLS13, Some(&files.authority.issue(name)));
        client.tunnel(broker.address(service)).unwrap()
    };
    let mut mqtt = Mqtt::open(tunnel("ann", "MQTT over TLS"), clean("c"));
    mqtt.subscribe("t", 1);
    let mut stomp =
        Stomp::over(Wire::upgrade(tunnel("ann", "STOMP over TLS"), "v12.stomp", None), "accept-version:1.2");
    stomp.call("SEND destination:/topic/t user-id:ann |secret");
    assert_eq!(mqtt.take(1), ["t secret q0"]);
    assert_eq!(Mqtt::open(tunnel("bob", "MQTT over TLS"), clean("d")).code(), 134);
    assert_eq!(Stomp::greet(tunnel("bob", "STOMP over TLS"), "").hello.get("message"), "Bad CONNECT");
}
