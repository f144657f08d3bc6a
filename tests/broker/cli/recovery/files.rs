//! Looking at files, and harming them.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    /// The bit of this number.
    Flip(u8),
    Zero(usize),
    Truncate,
    Delete,
}

impl Harm {
    pub fn inflict(self, path: &Path, offset: u64) {
        let file = File::options().read(true).write(true).open(path).unwrap();
        match self {
            Self::Flip(bit) => {
                let mut byte = [0];
                file.read_exact_at(&mut byte, offset).unwrap();
                file.write_all_at(&[byte[0] ^ 1 << bit], offset)
            }
            Self::Zero(size) => {
                file.write_all_at(&vec![0; size.min((size_of_file(path) - offset) as usize)], offset)
            }
            Self::Truncate => file.set_len(offset),
            Self::Delete => fs::remove_file(path),
        }
        .unwrap();
    }
}

pub fn size_of_file(path: &Path) -> u64 {
    fs::metadata(path).unwrap().len()
}

/// Every file in and below a folder, in order.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// The name, size and checksum of each.
pub fn fingerprint(folder: &Path) -> Vec<(PathBuf, u64, u32)> {
    let print = |path: PathBuf| {
        let checksum = crc32fast::hash(&fs::read(&path).unwrap());
        (path.strip_prefix(folder).unwrap().to_owned(), size_of_file(&path), checksum)
    };
    files(folder).into_iter().map(print).collect()
}

/// The last file in `folder` that has `text` in it, and where.
pub fn find(folder: &Path, text: &str) -> (PathBuf, u64) {
    let offset = |path: &Path| memchr::memmem::find(&fs::read(path).unwrap(), text.as_bytes());
    files(folder).into_iter().rev().find_map(|path| offset(&path).map(|at| (path, at as u64))).expect(text)
}

/// Makes `to` a copy of `from`.
pub fn mirror(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { mirror(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}
