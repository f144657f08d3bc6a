//! Methods for the frame-level client, as `lapin`'s protocol types with everyday defaults.

use lapin::protocol::AMQPClass;
pub use lapin::protocol::{basic, channel, confirm, connection, exchange, queue, tx};
use lapin::types::FieldTable;

/// The arguments of one method.
pub trait Method: Sized {
    fn into_class(self) -> AMQPClass;
    fn from_class(class: &AMQPClass) -> Option<Self>;
}

macro_rules! methods {
    ($($class:ident $module:ident: $($name:ident)*;)*) => {$($(
        impl Method for $module::$name {
            fn into_class(self) -> AMQPClass {
                AMQPClass::$class($module::AMQPMethod::$name(self))
            }

            fn from_class(class: &AMQPClass) -> Option<Self> {
                match class {
                    AMQPClass::$class($module::AMQPMethod::$name(method)) => Some(method.clone()),
                    _ => None,
                }
            }
        }
    )*)*};
}

methods! {
    Connection connection: Start StartOk Tune TuneOk Open OpenOk Close CloseOk Blocked Unblocked
        UpdateSecret UpdateSecretOk;
    Channel channel: Open OpenOk Flow FlowOk Close CloseOk;
    Exchange exchange: Declare DeclareOk Delete DeleteOk Bind Unbind;
    Queue queue: Declare DeclareOk Bind BindOk Unbind UnbindOk Purge PurgeOk Delete DeleteOk;
    Basic basic: Qos QosOk Consume ConsumeOk Cancel CancelOk Publish Return Deliver Get GetOk GetEmpty
        Ack Reject Nack Recover RecoverAsync RecoverOk;
    Confirm confirm: Select SelectOk;
    Tx tx: Select SelectOk Commit CommitOk Rollback RollbackOk;
}

pub fn start_ok(mechanism: &str, response: &[u8]) -> connection::StartOk {
    let capabilities = super::table! { "authentication_failure_close": true, "consumer_cancel_notify": true, "connection.blocked": true };
    let mut method = connection::StartOk {
        mechanism: mechanism.into(),
        response: response.into(),
        locale: "en_US".into(),
        ..Default::default()
    };
    method.client_properties.insert("capabilities".into(), capabilities.into());
    method
}

pub fn open(vhost: &str) -> connection::Open {
    connection::Open { virtual_host: vhost.into() }
}

pub fn declare_exchange(name: &str, kind: &str) -> exchange::Declare {
    exchange::Declare { exchange: name.into(), kind: kind.into(), durable: true, ..Default::default() }
}

pub fn delete_exchange(name: &str) -> exchange::Delete {
    exchange::Delete { exchange: name.into(), ..Default::default() }
}

pub fn declare(queue: &str) -> queue::Declare {
    queue::Declare { queue: queue.into(), durable: true, ..Default::default() }
}

pub fn declare_with(queue: &str, arguments: FieldTable) -> queue::Declare {
    queue::Declare { arguments, ..declare(queue) }
}

pub fn look_up(queue: &str) -> queue::Declare {
    queue::Declare { passive: true, ..declare(queue) }
}

pub fn bind(exchange: &str, queue: &str, key: &str) -> queue::Bind {
    queue::Bind {
        exchange: exchange.into(),
        queue: queue.into(),
        routing_key: key.into(),
        ..Default::default()
    }
}

pub fn unbind(exchange: &str, queue: &str, key: &str) -> queue::Unbind {
    queue::Unbind {
        exchange: exchange.into(),
        queue: queue.into(),
        routing_key: key.into(),
        ..Default::default()
    }
}

pub fn purge(queue: &str) -> queue::Purge {
    queue::Purge { queue: queue.into(), nowait: false }
}

pub fn delete(queue: &str) -> queue::Delete {
    queue::Delete { queue: queue.into(), ..Default::default() }
}

pub fn publish(exchange: &str, key: &str) -> basic::Publish {
    basic::Publish { exchange: exchange.into(), routing_key: key.into(), ..Default::default() }
}

pub fn mandatory(exchange: &str, key: &str) -> basic::Publish {
    basic::Publish { mandatory: true, ..publish(exchange, key) }
}

pub fn consume(queue: &str, tag: &str) -> basic::Consume {
    basic::Consume { queue: queue.into(), consumer_tag: tag.into(), ..Default::default() }
}

pub fn get(queue: &str) -> basic::Get {
    basic::Get { queue: queue.into(), no_ack: false }
}

pub fn ack(delivery_tag: u64) -> basic::Ack {
    basic::Ack { delivery_tag, multiple: false }
}
