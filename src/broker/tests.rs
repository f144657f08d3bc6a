//! The engine and the store together, on a disk that loses what was not synced.
