//! Holds the codec and `proto-spec/` to each other, and the codec against any input.

mod any_input;
mod conversation;
mod examples;
mod meanings;
mod spec;
mod tables;
