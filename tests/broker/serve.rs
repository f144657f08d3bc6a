//! Starting and stopping `hutchmq serve`.

use std::fs;
use std::net::TcpStream;

use rustix::process::Signal;

use crate::support::{Process, Raw, wait_until};

const SHUTDOWN: &str = "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'";

#[test]
fn sigterm_and_ctrl_c_tell_clients_and_exit_cleanly() {
    let mut broker = Process::start();
    for signal in [Signal::TERM, Signal::INT] {
        let client = broker.connect();
        client.declare("jobs");
        client.send("jobs", ["kept"]);
        let raw = broker.raw();

        broker.signal(signal);
        raw.expect_connection_error(320, SHUTDOWN, (0, 0));
        assert_eq!(broker.wait().code(), Some(0));

        broker.start_again();
        assert_eq!(broker.connect().drain("jobs"), ["kept"]);
    }
}

#[test]
fn clients_that_never_answer_do_not_prevent_a_stop() {
    let mut broker = Process::start();
    let (_before_handshake, _after_handshake) = (broker.dial(), broker.raw());

    broker.signal(Signal::TERM);
    assert_eq!(broker.wait().code(), Some(0));
}

#[test]
fn second_broker_on_a_folder_is_refused_and_harms_nothing() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["before"]);

    let message = broker.failed_start();
    assert!(message.contains(broker.data_dir().to_str().unwrap()), "{message}");
    assert!(message.contains("another broker"), "{message}");

    client.send("jobs", ["after"]);
    broker.restart();
    assert_eq!(broker.connect().drain("jobs"), ["before", "after"]);
}

#[test]
fn folder_of_a_newer_format_is_refused_and_left_as_it_is() {
    let mut broker = Process::start();
    let client = broker.connect();
    client.declare("jobs");
    client.send("jobs", ["kept"]);
    broker.stop();
    let format = broker.path("FORMAT");
    assert_eq!(fs::read_to_string(&format).unwrap(), "hutchmq 1\n");

    fs::write(&format, "hutchmq 2\n").unwrap();
    let message = broker.failed_start();
    assert!(message.contains(broker.data_dir().to_str().unwrap()), "{message}");
    assert!(message.contains("newer"), "{message}");
    assert_eq!(fs::read_to_string(&format).unwrap(), "hutchmq 2\n");

    fs::write(&format, "hutchmq 1\n").unwrap();
    broker.start_again();
    assert_eq!(broker.connect().drain("jobs"), ["kept"]);
}

#[test]
fn connections_cannot_use_up_the_descriptors_that_the_store_needs() {
    for is_http in [false, true] {
        let mut broker = Process::start_with(&["--handshake-timeout", "1h", "--http-timeout", "1h"]);
        let client = broker.connect();
        client.declare("jobs");
        broker.limit_open_files(100);
        let address = if is_http { broker.http } else { broker.amqp };
        let idle: Vec<_> = (0..150).map(|_| TcpStream::connect(address).unwrap()).collect();
        broker.wait_for_log("too many open files");
        for address in [address, broker.amqp, broker.http] {
            assert_eq!(Raw::dial(address).read_to_end(), [0; 0]);
        }

        // More than a journal segment and a write buffer, so the store opens new files.
        client.send("jobs", ["x".repeat(40 << 20)]);
        drop(idle);
        wait_until("connections are accepted again", || {
            let mut raw = Raw::dial(broker.http);
            raw.try_write(b"GET / HTTP/1.0\r\n\r\n") && !raw.read_to_end().is_empty()
        });
        broker.restart();
        assert_eq!(broker.connect().ready("jobs"), 1);
    }
}
