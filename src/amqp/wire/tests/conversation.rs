//! A running broker answers the client's half of `conversation.md` with the other half.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::spec::{Example, examples};
use crate::amqp::wire::Method;
use crate::amqp::wire::frame::FRAME_HEAD;
use crate::model::Table;
use crate::{Config, Server};

async fn read_frame(socket: &mut TcpStream) -> Vec<u8> {
    let mut head = [0; FRAME_HEAD];
    socket.read_exact(&mut head).await.unwrap();
    let [_, _, _, size @ ..] = head;
    let mut rest = vec![0; u32::from_be_bytes(size) as usize + 1];
    socket.read_exact(&mut rest).await.unwrap();
    [&head[..], &rest].concat()
}

/// A `connection.start` without its properties, which the page abridges.
fn abridged(frame: &[u8]) -> Method<'_> {
    match Method::parse(&frame[FRAME_HEAD..frame.len() - 1]) {
        Ok(Method::ConnectionStart { major, minor, mechanisms, locales, .. }) => {
            Method::ConnectionStart { major, minor, properties: Table::default(), mechanisms, locales }
        }
        other => panic!("{other:?} is not connection.start"),
    }
}

async fn play(mut socket: TcpStream) {
    let script: Vec<_> =
        examples().into_iter().filter(|line| line.page.ends_with("conversation.md")).collect();
    assert!(!script.is_empty());
    for Example { title, bytes, .. } in script {
        if title.starts_with("client:") {
            socket.write_all(&bytes).await.unwrap();
        } else if title == "broker: connection.start" {
            assert_eq!(abridged(&read_frame(&mut socket).await), abridged(&bytes));
        } else {
            let mut heard = Vec::new();
            while heard.len() < bytes.len() {
                heard.extend(read_frame(&mut socket).await);
                assert!(bytes.starts_with(&heard), "{title}: heard {heard:02x?}");
            }
        }
    }
    assert_eq!(socket.read(&mut [0]).await.unwrap(), 0, "the broker has more to say");
}

#[tokio::test]
async fn broker_says_what_the_conversation_shows() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(Config::new(folder.path())).await.unwrap();
    let socket = TcpStream::connect(server.amqp_addr()).await.unwrap();
    timeout(Duration::from_secs(60), play(socket)).await.expect("the broker fell silent");
    server.stop().await.unwrap();
}
