//! Devices and browsers.

use std::net::TcpStream;
use std::time::Duration;

use tungstenite::client::IntoClientRequest;

use crate::Bench;
use crate::mqtt::Client;

/// Each QoS in turn, to a session that is away, to a shared subscription and as retained, and then a will.
pub fn mqtt(bench: &Bench, visit: u64) {
    let (address, qos) = (bench.broker.address_of("MQTT"), (visit % 3) as u8);
    let connect =
        |role, is_persistent| Client::connect(address, &format!("{role}-{visit}"), is_persistent, 4096);
    let (topic, state) = (format!("devices/{visit}/value"), format!("state/{}", visit % 100));
    connect("away", true).subscribe(&format!("devices/{visit}/+"), qos);
    let mut member = connect("member", false);
    member.subscribe(&format!("$share/crew/{topic}"), qos);

    let mut device = Client::connect_with(address, &format!("device-{visit}"), false, 4096, Some(&topic));
    (0..100).for_each(|number| device.publish(&topic, qos, false, number, &[0; 56]));
    device.publish(&state, 1, true, visit, &[]);
    while device.finished < 101 {
        device.step();
    }
    drop(device);
    // The will has the number 0 too.
    assert!((0..100).chain([0]).all(|number| member.receive() == number));
    let mut back = connect("away", true);
    // What was on its way to the connection that has gone may be lost with QoS 0.
    while back.receive() != 99 && qos > 0 {}
    let mut reader = connect("away", false);
    reader.subscribe(&state, 0);
    assert_eq!(reader.receive(), visit);
}

/// A transaction to a topic, over WebSocket.
pub fn stomp(bench: &Bench, visit: u64) {
    let address = bench.broker.address_of("STOMP");
    let socket = TcpStream::connect(address).unwrap();
    socket.set_nodelay(true).and(socket.set_read_timeout(Some(Duration::from_secs(30)))).unwrap();
    let (mut socket, _) =
        tungstenite::client(format!("ws://{address}/ws").into_client_request().unwrap(), socket).unwrap();
    let mut ask = |frames: &str, answer: &str| {
        socket.send(frames.into()).unwrap();
        let frame = socket.read().unwrap().to_string();
        assert!(frame.starts_with(answer), "{frame}");
        frame
    };
    let to = format!("destination:/topic/page.{visit}");
    ask("CONNECT\naccept-version:1.2\n\n\0", "CONNECTED");
    ask(&format!("SUBSCRIBE\nid:s\n{to}\nack:client-individual\nreceipt:r\n\n\0"), "RECEIPT");
    let mut settle = String::new();
    for number in 0..10 {
        let send = format!("SEND\n{to}\ntransaction:t\n\n{number}\0");
        let message =
            ask(&format!("{settle}BEGIN\ntransaction:t\n\n\0{send}COMMIT\ntransaction:t\n\n\0"), "MESSAGE");
        assert!(message.ends_with(&format!("\n\n{number}\0")), "{message}");
        settle =
            format!("ACK\nid:{}\n\n\0", message.lines().find_map(|line| line.strip_prefix("ack:")).unwrap());
    }
    ask("DISCONNECT\nreceipt:r\n\n\0", "RECEIPT");
}
