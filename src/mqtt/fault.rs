//! Why a client is refused or disconnected.

use std::fmt::{self, Display};

use rmqtt_codec::error::DecodeError;
pub use rmqtt_codec::v5::DisconnectReasonCode as Reason;
use rmqtt_codec::v5::{ConnectAck, ConnectAckReason, Disconnect, Packet, ToReasonCode};

use crate::auth::LoginError;
use crate::broker::CallError;
use crate::model::{Refusal, RefusalKind};

/// The most of a reason that a client is told.
const MAX_TEXT: usize = 1024;

#[derive(Debug)]
pub struct Fault {
    /// Most numbers mean the same in every packet.
    pub code: u8,
    text: String,
}

impl Fault {
    #[cold]
    pub fn new(code: impl Into<u8>, text: impl Display) -> Self {
        let mut text = text.to_string().replace('\0', "\\0");
        text.truncate(text.floor_char_boundary(MAX_TEXT));
        Self { code: code.into(), text }
    }

    pub fn protocol(text: impl Display) -> Self {
        Self::new(Reason::ProtocolError, text)
    }

    pub fn shutdown() -> Self {
        Self::new(Reason::ServerShuttingDown, "the broker is stopping")
    }

    /// Whether the log needs a warning. A refused login has had its own.
    pub fn is_news(&self) -> bool {
        let expected = [Reason::ServerShuttingDown, Reason::SessionTakenOver, Reason::AdministrativeAction]
            .map(u8::from);
        !expected.contains(&self.code) && self.code != u8::from(ConnectAckReason::BadUserNameOrPassword)
    }

    pub fn text(&self) -> bytestring::ByteString {
        self.text.as_str().into()
    }

    pub fn to_connack(&self) -> Packet {
        let otherwise = match self.code == u8::from(Reason::ServerShuttingDown) {
            true => ConnectAckReason::ServerUnavailable,
            false => ConnectAckReason::UnspecifiedError,
        };
        let reason_code = self.code.try_into().unwrap_or(otherwise);
        Packet::ConnectAck(Box::new(ConnectAck {
            reason_code,
            reason_string: Some(self.text()),
            ..Default::default()
        }))
    }

    pub fn to_disconnect(&self) -> Packet {
        let reason = self.code.try_into().unwrap_or(Reason::UnspecifiedError);
        Packet::Disconnect(Disconnect { reason_string: Some(self.text()), ..Disconnect::new(reason) })
    }
}

impl From<&Refusal> for Fault {
    fn from(refusal: &Refusal) -> Self {
        let reason = match (refusal, refusal.kind()) {
            (Refusal::NoSuchEntity(_), _) | (_, RefusalKind::AccessRefused) => Reason::NotAuthorized,
            (Refusal::LimitReached { .. } | Refusal::QueueLimit { .. } | Refusal::Exhausted(_), _) => {
                Reason::QuotaExceeded
            }
            (Refusal::ConnectionLimit { .. } | Refusal::ChannelLimit { .. }, _) => Reason::QuotaExceeded,
            (Refusal::TooLarge { .. }, _) => Reason::PacketTooLarge,
            _ => Reason::ImplementationSpecificError,
        };
        Self::new(reason, refusal)
    }
}

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(refusal) => Self::from(&*refusal),
            CallError::Stopped => Self::shutdown(),
        }
    }
}

impl From<LoginError> for Fault {
    fn from(error: LoginError) -> Self {
        match error {
            LoginError::Stopped => Self::shutdown(),
            _ => Self::new(
                ConnectAckReason::BadUserNameOrPassword,
                "the login was refused, and the broker's log says why",
            ),
        }
    }
}

impl From<DecodeError> for Fault {
    fn from(error: DecodeError) -> Self {
        let code = match error {
            DecodeError::InvalidProtocol | DecodeError::UnsupportedProtocolLevel => {
                ConnectAckReason::UnsupportedProtocolVersion.into()
            }
            DecodeError::InvalidClientId => ConnectAckReason::ClientIdentifierNotValid.into(),
            // The crate's word for a SUBSCRIBE or an UNSUBSCRIBE without filters.
            DecodeError::InvalidTopicFilter => Reason::ProtocolError.into(),
            DecodeError::Utf8Error | DecodeError::UnsupportedPacketType => Reason::MalformedPacket.into(),
            _ => u8::from(error.to_reason_code()),
        };
        Self::new(code, format_args!("cannot decode a packet: {error}"))
    }
}

/// For the log. The text may hold a client's names, so it is escaped.
impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.text)
    }
}
