//! HutchMQ is a message broker that speaks AMQP 0-9-1 and syncs what it confirms.

mod amqp;
mod model;
