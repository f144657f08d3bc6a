//! What a release has stored opens, whole, in every later one.
//!
//! Each format version has an archive of data folders and a module that finds all that is in them. Neither ever changes.

mod v1;
mod write;
