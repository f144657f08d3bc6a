//! A client of STOMP, a frame at a time. It leaves escapes as they are.
//!
//! A test writes a frame on one line: `"SEND destination:/queue/q priority:3 |the body"`.

use std::collections::VecDeque;

use super::Wire;

#[derive(Debug, Default)]
pub struct Frame {
    pub command: String,
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Frame {
    /// Empty if it is missing.
    pub fn get(&self, name: &str) -> &str {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default()
    }

    /// `"body"`, or `"body again"` if it is marked redelivered.
    pub fn label(&self) -> String {
        format!(
            "{}{}",
            self.body.escape_ascii(),
            if self.get("redelivered") == "true" { " again" } else { "" }
        )
    }

    #[track_caller]
    pub fn assert_has(&self, headers: &str) {
        headers
            .split(' ')
            .for_each(|line| assert!(self.headers.contains(&line.into()), "no {line} in {self:?}"));
    }
}

pub fn encode(frame: &str) -> String {
    let (head, body) = frame.split_once('|').unwrap_or((frame, ""));
    format!("{}\n\n{body}\0", Vec::from_iter(head.split_whitespace()).join("\n"))
}

pub struct Stomp {
    pub wire: Wire,
    /// The answer to CONNECT.
    pub hello: Frame,
    /// Messages that came while an answer was awaited.
    inbox: VecDeque<Frame>,
}

impl Stomp {
    #[track_caller]
    pub fn open(wire: impl Into<Wire>) -> Self {
        Self::over(wire, "accept-version:1.2")
    }

    #[track_caller]
    pub fn over(wire: impl Into<Wire>, headers: &str) -> Self {
        let client = Self::greet(wire, headers);
        assert_eq!(client.hello.command, "CONNECTED", "{:?}", client.hello);
        client
    }

    /// It may have been refused.
    pub fn greet(wire: impl Into<Wire>, headers: &str) -> Self {
        let mut client = Self { wire: wire.into(), hello: Frame::default(), inbox: VecDeque::new() };
        client.send(&[&format!("CONNECT {headers}")]);
        Self { hello: client.read(), ..client }
    }

    /// In one write.
    pub fn send(&mut self, frames: &[&str]) {
        self.wire.write(String::from_iter(frames.iter().copied().map(encode)).as_bytes());
    }

    /// Asks for a receipt. Returns `"RECEIPT"`, or the `message` of an ERROR that names the frame.
    #[track_caller]
    pub fn ask(&mut self, frame: &str) -> String {
        self.send(&[&frame.replacen(' ', " receipt:r ", 1)]);
        let answer = self.answer();
        answer.assert_has("receipt-id:r");
        if answer.command == "ERROR" { answer.get("message").into() } else { answer.command }
    }

    #[track_caller]
    pub fn call(&mut self, frame: &str) {
        assert_eq!(self.ask(frame), "RECEIPT", "{frame}");
    }

    /// Sends persistent messages, with bodies that are divided by spaces.
    #[track_caller]
    pub fn fill(&mut self, destination: &str, bodies: &str) {
        bodies
            .split(' ')
            .for_each(|body| self.call(&format!("SEND persistent:true destination:{destination} |{body}")));
    }

    /// `start` is ACK or NACK, perhaps with more headers.
    #[track_caller]
    pub fn settle(&mut self, start: &str, message: &Frame) {
        self.call(&format!("{start} id:{}", message.get("ack")));
    }

    #[track_caller]
    pub fn read(&mut self) -> Frame {
        loop {
            if let Some(frame) = self.parse() {
                return frame;
            }
            assert!(self.wire.fill(), "the connection has closed");
        }
    }

    fn parse(&mut self) -> Option<Frame> {
        let input = &mut self.wire.input;
        drop(input.split_to(input.iter().take_while(|byte| **byte == b'\n').count()));
        let end = input.windows(2).position(|pair| pair == b"\n\n")?;
        let mut lines = str::from_utf8(&input[..end]).unwrap().split('\n').map(String::from);
        let frame = Frame { command: lines.next()?, headers: lines.collect(), body: Vec::new() };
        let null = end + 2 + frame.get("content-length").parse().unwrap_or(0);
        assert_eq!(*input.get(null)?, 0);
        Some(Frame { body: input.split_to(null + 1)[end + 2..null].to_vec(), ..frame })
    }

    /// The next frame that is no message. An ERROR must have a cause, and be the last.
    #[track_caller]
    pub fn answer(&mut self) -> Frame {
        let frame = self.read();
        if frame.command == "MESSAGE" {
            self.inbox.push_back(frame);
            return self.answer();
        }
        assert!(frame.command != "ERROR" || !frame.body.is_empty() && self.wire.read_to_end().is_empty());
        frame
    }

    #[track_caller]
    pub fn receive<const N: usize>(&mut self) -> [Frame; N] {
        let frames = [(); N].map(|()| self.inbox.pop_front().unwrap_or_else(|| self.read()));
        assert!(frames.iter().all(|frame| frame.command == "MESSAGE"), "{frames:?}");
        frames
    }

    /// The next messages must have these labels. They stay unacknowledged.
    #[track_caller]
    pub fn expect<const N: usize>(&mut self, labels: [&str; N]) -> [Frame; N] {
        let frames = self.receive();
        assert_eq!(frames.each_ref().map(Frame::label), labels);
        frames
    }
}
