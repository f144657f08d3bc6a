//! What a look through a data folder has found wrong.

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::error::{Result, StoreError, is_disk_full};

#[derive(Debug)]
pub struct Finding {
    path: PathBuf,
    /// Empty where only the start is known.
    bytes: Option<Range<u64>>,
    what: String,
}

impl Finding {
    pub fn new(path: &Path, what: impl fmt::Display) -> Self {
        Self { path: path.to_owned(), bytes: None, what: what.to_string() }
    }

    pub fn at(self, bytes: Range<u64>) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// The damage that `error` tells of. One that says nothing about the data comes back.
    fn of(error: StoreError) -> Result<Self> {
        Ok(match error {
            StoreError::Damaged { path, offset, cause } => Self::new(&path, cause).at(offset..offset),
            StoreError::Missing { path, what } => Self::new(&path, what),
            StoreError::Catalog { path, source } if !is_want_of_means(&*source) => Self::new(&path, source),
            StoreError::Io { path, source, .. } if source.kind() == ErrorKind::NotFound => {
                Self::new(&path, "it is not there")
            }
            StoreError::Io { path, source, .. } if Errno::from_io_error(&source) == Some(Errno::IO) => {
                Self::new(&path, source)
            }
            other => return Err(other),
        })
    }
}

fn is_want_of_means(error: &(dyn std::error::Error + 'static)) -> bool {
    let wants = [Errno::NOMEM, Errno::MFILE, Errno::NFILE, Errno::ACCESS];
    error.downcast_ref::<io::Error>().is_some_and(|error| {
        is_disk_full(error) || Errno::from_io_error(error).is_some_and(|errno| wants.contains(&errno))
    })
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        match &self.bytes {
            Some(bytes) if bytes.is_empty() => write!(f, " at offset {}", bytes.start)?,
            Some(bytes) => write!(f, " at offset {}, {} bytes", bytes.start, bytes.end - bytes.start)?,
            None => {}
        }
        write!(f, ": {}", self.what)
    }
}

#[derive(Debug, Default)]
pub struct Findings {
    pub faults: Vec<Finding>,
    /// What a crash leaves, and a start deals with.
    pub notes: Vec<Finding>,
}

impl Findings {
    /// Takes note of damage, and passes any other error on.
    pub(super) fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        outcome.map(Some).or_else(|error| {
            self.faults.push(Finding::of(error)?);
            Ok(None)
        })
    }

    /// The same, for damage that costs all of `bytes`.
    pub(super) fn note_at<T>(&mut self, bytes: Range<u64>, outcome: Result<T>) -> Result<Option<T>> {
        outcome.map(Some).or_else(|error| {
            self.faults.push(Finding::of(error)?.at(bytes));
            Ok(None)
        })
    }
}
