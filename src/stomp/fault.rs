//! A client's mistake, as the ERROR frame that answers it.

use std::fmt::{self, Display};

use super::codec::{Head, Version};
use crate::conversation::Outlet;
use crate::model::{Refusal, RefusalKind};

/// The most of an explanation that a client is told.
const MAX_TEXT: usize = 1024;

#[derive(Debug)]
pub struct Fault {
    /// RabbitMQ's, where it has one.
    title: &'static str,
    text: String,
    /// Of the frame that caused it.
    receipt: Option<String>,
}

impl Fault {
    #[cold]
    pub fn new(title: &'static str, text: impl Display) -> Self {
        let mut text = text.to_string().replace('\0', "\\0");
        text.truncate(text.floor_char_boundary(MAX_TEXT));
        Self { title, text, receipt: None }
    }

    pub fn malformed(text: impl Display) -> Self {
        Self::new("Malformed frame", text)
    }

    pub fn header(name: &str, value: &str, expected: &str) -> Self {
        Self::new("Invalid header", format_args!("'{name}' is '{value}', and should be {expected}"))
    }

    pub fn forced(reason: &str) -> Self {
        Self::new("connection_forced", reason)
    }

    pub fn shutdown() -> Self {
        Self::forced("the broker is stopping")
    }

    pub fn refused(refusal: &Refusal, vhost: &str) -> Self {
        let title = match refusal.kind() {
            RefusalKind::NotFound => "not_found",
            RefusalKind::AccessRefused => "access_refused",
            RefusalKind::Locked => "resource_locked",
            RefusalKind::PreconditionFailed => "precondition_failed",
            RefusalKind::NotAllowed => "not_allowed",
            RefusalKind::NotImplemented => "not_implemented",
            RefusalKind::Internal => "internal_error",
        };
        Self::new(title, format_args!("{} - {}", title.to_uppercase(), refusal.text(vhost)))
    }

    pub fn of(self, receipt: Option<String>) -> Self {
        Self { receipt, ..self }
    }

    pub fn write(&self, version: Version, outlet: &mut Outlet) {
        let mut head = Head::new("ERROR", version);
        head.put("message", self.title);
        self.receipt.iter().for_each(|id| head.put("receipt-id", id));
        head.put("content-type", "text/plain");
        head.put("version", Version::LIST);
        head.put("content-length", self.text.len());
        outlet.send_text(&(head.finish() + &self.text), None, "\0");
    }
}

/// For the log. The text may hold a client's names, so it is escaped.
impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.title, self.text)
    }
}
