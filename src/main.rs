//! The `hutchmq` command.

fn main() {}
