//! A disk and a catalog in memory that lose what was not synced.
