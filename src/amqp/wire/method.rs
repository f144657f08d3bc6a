//! Every method, as one table from which the types, the decoder and the encoder follow.

use bytes::BufMut;

pub use super::field::Long;
use super::field::{Field, Reader, Writer};
use crate::model::{Cursor, Malformed, Table};

/// A method's class and its number in that class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MethodId(pub u16, pub u16);

/// The class of the methods that carry content.
pub const BASIC_CLASS: u16 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MethodError {
    #[error("unknown method {}.{}", .0.0, .0.1)]
    Unknown(MethodId),
    #[error("{1}")]
    Malformed(MethodId, Malformed),
}

/// `[type]` stands for a reserved field, which is skipped when read and zero when written.
macro_rules! methods {
    ($($class:literal $number:literal $name:ident {
        $([$before:ty])* $($field:ident: $type:ty),* $(; $([$after:ty])+)?
    })*) => {
        /// A method with its arguments. `&str` and `&[u8]` are short strings, of at most 255 bytes.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Method<'a> {
            $($name { $($field: $type),* },)*
        }

        #[expect(non_upper_case_globals, reason = "each has the name of its method")]
        impl MethodId {
            $(pub const $name: Self = Self($class, $number);)*
        }

        impl<'a> Method<'a> {
            #[inline]
            pub fn id(&self) -> MethodId {
                match self {
                    $(Self::$name { .. } => MethodId::$name,)*
                }
            }

            #[inline]
            pub fn parse(payload: &'a [u8]) -> Result<Self, MethodError> {
                let mut input = Cursor(payload);
                let id = input.u16().and_then(|class| Ok(MethodId(class, input.u16()?)));
                let id = id.map_err(|cause| MethodError::Malformed(MethodId::default(), cause))?;
                match Self::read_arguments(id, Reader::new(input)) {
                    Ok(Some(method)) => Ok(method),
                    Ok(None) => Err(MethodError::Unknown(id)),
                    Err(cause) => Err(MethodError::Malformed(id, cause)),
                }
            }

            /// The method, if it is a sound one with this id. For a constant id it is that arm alone.
            #[inline(always)]
            pub fn parse_as(id: MethodId, payload: &'a [u8]) -> Option<Self> {
                let mut input = Cursor(payload);
                let is_it = MethodId(input.u16().ok()?, input.u16().ok()?) == id;
                if is_it { Self::read_arguments(id, Reader::new(input)).ok()? } else { None }
            }

            #[inline(always)]
            fn read_arguments(id: MethodId, mut reader: Reader<'a>) -> Result<Option<Self>, Malformed> {
                let method = match id {
                    $(MethodId::$name => {
                        $(<$before>::read(&mut reader)?;)*
                        $(let $field = Field::read(&mut reader)?;)*
                        $($(<$after>::read(&mut reader)?;)+)?
                        Self::$name { $($field),* }
                    })*
                    _ => return Ok(None),
                };
                reader.end().map(|()| Some(method))
            }

            // Inlined so that a caller who names the method pays for that arm alone.
            #[inline(always)]
            pub fn write(self, out: &mut Vec<u8>) {
                let MethodId(class, number) = self.id();
                out.put_u32(u32::from(class) << 16 | u32::from(number));
                let writer = &mut Writer::new(out);
                match self {
                    $(Self::$name { $($field),* } => {
                        $(<$before>::default().write(writer);)*
                        $($field.write(writer);)*
                        $($(<$after>::default().write(writer);)+)?
                    })*
                }
            }
        }
    };
}

type Short<'a> = &'a [u8];

methods! {
    10 10 ConnectionStart { major: u8, minor: u8, properties: Table<'a>, mechanisms: Long<'a>, locales: Long<'a> }
    10 11 ConnectionStartOk { properties: Table<'a>, mechanism: &'a str, response: Long<'a>, locale: &'a str }
    10 20 ConnectionSecure { challenge: Long<'a> }
    10 21 ConnectionSecureOk { response: Long<'a> }
    10 30 ConnectionTune { channel_max: u16, frame_max: u32, heartbeat: u16 }
    10 31 ConnectionTuneOk { channel_max: u16, frame_max: u32, heartbeat: u16 }
    10 40 ConnectionOpen { vhost: &'a str; [Short<'a>] [bool] }
    10 41 ConnectionOpenOk { [Short<'a>] }
    10 50 ConnectionClose { code: u16, text: &'a [u8], class: u16, method: u16 }
    10 51 ConnectionCloseOk {}
    10 60 ConnectionBlocked { reason: &'a str }
    10 61 ConnectionUnblocked {}
    10 70 ConnectionUpdateSecret { secret: Long<'a>, reason: &'a str }
    10 71 ConnectionUpdateSecretOk {}

    20 10 ChannelOpen { [Short<'a>] }
    20 11 ChannelOpenOk { [Long<'a>] }
    20 20 ChannelFlow { active: bool }
    20 21 ChannelFlowOk { active: bool }
    20 40 ChannelClose { code: u16, text: &'a [u8], class: u16, method: u16 }
    20 41 ChannelCloseOk {}

    30 10 AccessRequest { realm: &'a str, flags: u8 }
    30 11 AccessRequestOk { ticket: u16 }

    40 10 ExchangeDeclare {
        [u16] exchange: &'a str, kind: &'a str,
        passive: bool, durable: bool, auto_delete: bool, internal: bool, nowait: bool, arguments: Table<'a>
    }
    40 11 ExchangeDeclareOk {}
    40 20 ExchangeDelete { [u16] exchange: &'a str, if_unused: bool, nowait: bool }
    40 21 ExchangeDeleteOk {}
    40 30 ExchangeBind { [u16] destination: &'a str, source: &'a str, key: &'a str, nowait: bool, arguments: Table<'a> }
    40 31 ExchangeBindOk {}
    40 40 ExchangeUnbind { [u16] destination: &'a str, source: &'a str, key: &'a str, nowait: bool, arguments: Table<'a> }
    40 51 ExchangeUnbindOk {}

    50 10 QueueDeclare {
        [u16] queue: &'a str,
        passive: bool, durable: bool, exclusive: bool, auto_delete: bool, nowait: bool, arguments: Table<'a>
    }
    50 11 QueueDeclareOk { queue: &'a str, messages: u32, consumers: u32 }
    50 20 QueueBind { [u16] queue: &'a str, exchange: &'a str, key: &'a str, nowait: bool, arguments: Table<'a> }
    50 21 QueueBindOk {}
    50 30 QueuePurge { [u16] queue: &'a str, nowait: bool }
    50 31 QueuePurgeOk { messages: u32 }
    50 40 QueueDelete { [u16] queue: &'a str, if_unused: bool, if_empty: bool, nowait: bool }
    50 41 QueueDeleteOk { messages: u32 }
    50 50 QueueUnbind { [u16] queue: &'a str, exchange: &'a str, key: &'a str, arguments: Table<'a> }
    50 51 QueueUnbindOk {}

    60 10 BasicQos { prefetch_size: u32, prefetch_count: u16, global: bool }
    60 11 BasicQosOk {}
    60 20 BasicConsume {
        [u16] queue: &'a str, consumer_tag: &'a str,
        no_local: bool, no_ack: bool, exclusive: bool, nowait: bool, arguments: Table<'a>
    }
    60 21 BasicConsumeOk { consumer_tag: &'a str }
    60 30 BasicCancel { consumer_tag: &'a str, nowait: bool }
    60 31 BasicCancelOk { consumer_tag: &'a str }
    60 40 BasicPublish { [u16] exchange: &'a [u8], routing_key: &'a [u8], mandatory: bool, immediate: bool }
    60 50 BasicReturn { code: u16, text: &'a [u8], exchange: &'a [u8], routing_key: &'a [u8] }
    60 60 BasicDeliver {
        consumer_tag: &'a str, delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8]
    }
    60 70 BasicGet { [u16] queue: &'a str, no_ack: bool }
    60 71 BasicGetOk { delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8], messages: u32 }
    60 72 BasicGetEmpty { [Short<'a>] }
    60 80 BasicAck { delivery_tag: u64, multiple: bool }
    60 90 BasicReject { delivery_tag: u64, requeue: bool }
    60 100 BasicRecoverAsync { requeue: bool }
    60 110 BasicRecover { requeue: bool }
    60 111 BasicRecoverOk {}
    60 120 BasicNack { delivery_tag: u64, multiple: bool, requeue: bool }

    85 10 ConfirmSelect { nowait: bool }
    85 11 ConfirmSelectOk {}

    90 10 TxSelect {}
    90 11 TxSelectOk {}
    90 20 TxCommit {}
    90 21 TxCommitOk {}
    90 30 TxRollback {}
    90 31 TxRollbackOk {}
}
