//! A client's mistake, as the close method that answers it.

use std::fmt::{self, Display};

use super::wire::{Method, MethodId, ReplyCode};
use crate::model::{EntityKey, MAX_SHORT, Refusal, RefusalKind};

#[derive(Debug)]
pub struct Fault {
    pub code: ReplyCode,
    text: String,
    /// The method that caused it, or zeros.
    method: MethodId,
}

impl Fault {
    #[cold]
    pub fn new(code: ReplyCode, explanation: impl Display) -> Self {
        let mut text = format!("{} - {explanation}", code.as_str());
        if text.len() > MAX_SHORT {
            text.replace_range(text.floor_char_boundary(MAX_SHORT - 3).., "...");
        }
        Self { code, text, method: MethodId::default() }
    }

    pub fn forced(reason: &str) -> Self {
        Self::new(ReplyCode::ConnectionForced, reason)
    }

    pub fn shutdown() -> Self {
        Self::forced("broker forced connection closure with reason 'shutdown'")
    }

    /// The engine's refusal of `method`, as RabbitMQ reports it.
    pub fn refused(refusal: &Refusal, method: MethodId, vhost: &str) -> Self {
        let code = match refusal.kind() {
            _ if method == MethodId::ConnectionOpen => ReplyCode::NotAllowed,
            RefusalKind::NotFound => ReplyCode::NotFound,
            RefusalKind::AccessRefused => ReplyCode::AccessRefused,
            RefusalKind::Locked => ReplyCode::ResourceLocked,
            RefusalKind::PreconditionFailed => ReplyCode::PreconditionFailed,
            RefusalKind::NotAllowed => ReplyCode::NotAllowed,
            RefusalKind::NotImplemented => ReplyCode::NotImplemented,
            RefusalKind::Internal => ReplyCode::InternalError,
        };
        match refusal {
            Refusal::NoSuchEntity(EntityKey::Vhost(name)) => {
                Self::new(code, format_args!("vhost {name} not found")).caused_by(method)
            }
            Refusal::ChannelLimit { .. } => Self::new(code, refusal.text(vhost)),
            _ => Self::new(code, refusal.text(vhost)).caused_by(method),
        }
    }

    pub fn caused_by(self, method: MethodId) -> Self {
        Self { method, ..self }
    }

    pub fn close_channel(&self) -> Method<'_> {
        let MethodId(class, method) = self.method;
        Method::ChannelClose { code: self.code as u16, text: self.text.as_bytes(), class, method }
    }

    pub fn close_connection(&self) -> Method<'_> {
        let MethodId(class, method) = self.method;
        Method::ConnectionClose { code: self.code as u16, text: self.text.as_bytes(), class, method }
    }
}

/// For the log. The text may hold a client's names, so it is escaped.
impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.code as u16, self.text)
    }
}
