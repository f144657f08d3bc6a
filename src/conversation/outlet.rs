//! Output in frames, each of which is a message of its own on a WebSocket.

use super::websocket::{BINARY, TEXT, write_head};
use crate::model::{Message, Rope};

#[derive(Default)]
pub struct Outlet {
    pub buffer: Rope,
    pub is_websocket: bool,
}

impl Outlet {
    /// `body` is the message whose body goes between the two.
    #[inline]
    pub fn send(&mut self, head: &[u8], body: Option<&Message>, tail: &[u8]) {
        self.write(head, body, tail, |_| false);
    }

    /// The same for a protocol of text, whose bodies may be anything.
    pub fn send_text(&mut self, head: &str, body: Option<&Message>, tail: &str) {
        self.write(head.as_bytes(), body, tail.as_bytes(), |body| str::from_utf8(body).is_ok());
    }

    #[inline]
    fn write(&mut self, head: &[u8], message: Option<&Message>, tail: &[u8], is_text: fn(&[u8]) -> bool) {
        let body = message.map_or(&[][..], |message| message.parts().body);
        if self.is_websocket {
            let kind = if is_text(body) { TEXT } else { BINARY };
            write_head(kind, head.len() + body.len() + tail.len(), &mut self.buffer);
        }
        self.buffer.tail().extend_from_slice(head);
        message.into_iter().for_each(|message| self.buffer.share(message, body));
        self.buffer.tail().extend_from_slice(tail);
    }
}
