//! What the system says of memory and disk.

use std::fs::{self, File};
use std::hint::black_box;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::fstatvfs;
use rustix::param::page_size;
use rustix::system::sysinfo;
use tokio::time::Instant;

use super::StoreError;
use crate::engine::Sample;

/// A sample takes two system calls that wait for nothing. A busy broker takes one this often, and an idle
/// one none, unless something waits for disk or memory.
const WHILE_BUSY: Duration = Duration::from_millis(20);
const WHILE_WAITING: Duration = Duration::from_secs(1);

const MEMORY_FILE: &str = "/proc/self/statm";

/// It keeps its files open, so a sample needs no descriptor.
pub struct Monitor {
    folder: (File, PathBuf),
    memory: File,
    sampled_at: Option<Instant>,
}

fn failed(action: &'static str, path: impl Into<PathBuf>, source: impl Into<io::Error>) -> StoreError {
    StoreError::Io { action, path: path.into(), source: source.into() }
}

impl Monitor {
    pub fn open(data_dir: &Path) -> Result<Self, StoreError> {
        let open = |path: &Path| File::open(path).map_err(|error| failed("open", path, error));
        Ok(Self {
            folder: (open(data_dir)?, data_dir.into()),
            memory: open(MEMORY_FILE.as_ref())?,
            sampled_at: None,
        })
    }

    pub fn is_due(&self) -> bool {
        self.sampled_at.is_none_or(|last| last.elapsed() >= WHILE_BUSY)
    }

    /// When to sample again if nothing else happens.
    pub fn wake_at(&self) -> Instant {
        self.sampled_at.map_or_else(Instant::now, |last| last + WHILE_WAITING)
    }

    pub fn sample(&mut self) -> Result<Sample, StoreError> {
        self.sampled_at = Some(Instant::now());
        let (folder, path) = &self.folder;
        let disk = fstatvfs(folder).map_err(|error| failed("measure the free space of", path, error))?;
        Ok(Sample {
            // A file system without a size, such as ramfs, reports no blocks at all.
            free_disk: if disk.f_blocks == 0 {
                u64::MAX
            } else {
                disk.f_bavail.saturating_mul(disk.f_frsize)
            },
            used_memory: self.used_memory().map_err(|error| failed("read", MEMORY_FILE, error))?,
        })
    }

    /// The resident pages, less those of files, which the system can take back.
    fn used_memory(&self) -> io::Result<u64> {
        let mut line = [0; 160];
        let size = self.memory.read_at(&mut line, 0)?;
        let line = String::from_utf8_lossy(&line[..size]);
        let mut pages = line.split(' ').skip(1).map(str::parse::<u64>);
        match (pages.next(), pages.next()) {
            (Some(Ok(resident)), Some(Ok(shared))) => {
                Ok(resident.saturating_sub(shared) * page_size() as u64)
            }
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// mimalloc returns freed memory to the system after a delay, but looks at the time only as it takes or
/// gives up a whole page. With every publisher held that might never happen, so this makes it happen.
pub fn return_freed_memory() {
    drop(black_box(Vec::<u8>::with_capacity(4 << 20)));
}

/// The memory of the machine, or of the container if that is less.
pub fn available_memory() -> usize {
    let machine = sysinfo();
    let machine = (machine.totalram as usize).saturating_mul(machine.mem_unit as usize);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limits(&groups, "/sys/fs/cgroup".as_ref()).fold(machine, usize::min)
}

/// The limits of the process's control groups and of all above them. A container may see its own group as
/// the root, so that only the last of the files is there. A file that says `max` sets none.
fn cgroup_limits(groups: &str, root: &Path) -> impl Iterator<Item = usize> {
    let files = groups.lines().filter_map(move |line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, names): (_, &[_]) = match controllers {
            "" => (root.to_owned(), &["memory.max", "memory.high"]),
            "memory" => (root.join("memory"), &["memory.limit_in_bytes"]),
            _ => return None,
        };
        let folders = Path::new(group).ancestors().map(move |group| mount.join(group));
        Some(folders.flat_map(move |folder| names.iter().map(move |name| folder.join(name))))
    });
    files.flatten().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lowest(groups: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        cgroup_limits(groups, root.path()).min()
    }

    #[test]
    fn finds_the_lowest_limit_of_a_group_and_those_above_it() {
        let service = "0::/system.slice/hutchmq.service\n";
        let own = ("system.slice/hutchmq.service/memory.max", "max\n");
        assert_eq!(lowest(service, &[own, ("user.slice/memory.max", "5\n")]), None);
        assert_eq!(lowest(service, &[own, ("system.slice/memory.max", "700\n")]), Some(700));
        assert_eq!(lowest("0::/\n", &[("memory.max", "700\n"), ("memory.high", "600\n")]), Some(600));

        let version_1 = "5:cpu:/docker/1f\n4:memory:/docker/1f\n0::/\n";
        assert_eq!(lowest(version_1, &[("memory/docker/1f/memory.limit_in_bytes", "800\n")]), Some(800));
        assert_eq!(lowest(version_1, &[("memory/memory.limit_in_bytes", "900\n")]), Some(900));
    }
}
