//! How much memory the kernel lets the processes of a job have on this host.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rustix::process::{Resource, getrlimit};

use super::cgroup::{self, Version, read};
use crate::error::{Error, Result};

/// Left to the program when a limit on its address space bounds the segments.
const SPARE_ADDRESS_SPACE: u64 = 256 << 20;

/// An amount of memory, and the reason for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    /// The amount.
    pub bytes: u64,
    /// What sets it, for a message.
    pub source: &'static str,
}

/// The number after `key` in a file of `KEY NUMBER` lines.
fn field(text: &str, key: &str) -> Option<u64> {
    let value = |line: &str| {
        let mut words = line.split_whitespace();
        words.next().filter(|&word| word == key).and(words.next())?.parse().ok()
    };
    text.lines().find_map(value)
}

/// The names in one version of cgroups.
struct Files {
    limit: &'static str,
    usage: &'static str,
    /// The fields of `memory.stat` that count cached files, which give way when memory is needed.
    cache: [&'static str; 2],
}

const V1: Files = Files {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
};
const V2: Files =
    Files { limit: "memory.max", usage: "memory.current", cache: ["active_file", "inactive_file"] };

/// A cgroup that limits this process's memory.
struct Group {
    directory: PathBuf,
    files: &'static Files,
    limit: u64,
}

impl Group {
    fn unused(&self) -> u64 {
        let usage: u64 = read(self.directory.join(self.files.usage)).trim().parse().unwrap_or(0);
        let stat = read(self.directory.join("memory.stat"));
        let cache = self.files.cache.iter().filter_map(|key| field(&stat, key)).sum();
        self.limit.saturating_sub(usage.saturating_sub(cache))
    }
}

/// The groups with a limit on the way up from this process's own.
fn groups(root: &Path, memberships: &str) -> Vec<Group> {
    let limited = |(directory, version): (PathBuf, Version)| {
        let files = if matches!(version, Version::One) { &V1 } else { &V2 };
        Some(Group { limit: read(directory.join(files.limit)).trim().parse().ok()?, directory, files })
    };
    cgroup::levels(root, memberships, "memory").into_iter().filter_map(limited).collect()
}

/// The host's memory, and the cgroups of this process.
pub struct Host {
    installed: u64,
    swap: u64,
    groups: Vec<Group>,
}

impl Host {
    /// Asks the kernel.
    pub fn detect() -> Self {
        let system = rustix::system::sysinfo();
        let [installed, swap] =
            [system.totalram, system.totalswap].map(|units| units * u64::from(system.mem_unit));
        Self { installed, swap, groups: groups(Path::new(cgroup::ROOT), &cgroup::memberships()) }
    }

    /// The most that the job could ever touch.
    pub fn limit(&self) -> Limit {
        let groups =
            self.groups.iter().map(|group| Limit { bytes: group.limit, source: "the job's cgroup allows" });
        groups.fold(Limit { bytes: self.installed + self.swap, source: "the host has" }, Limit::min)
    }

    /// What a fraction is a fraction of. Swap does not count.
    pub fn memory(&self) -> u64 {
        self.installed.min(self.limit().bytes)
    }

    /// What the job could touch now. This asks the kernel's accounts, since the only answer to touching too
    /// much is the OOM killer.
    pub fn available(&self) -> Limit {
        let accounts = read("/proc/meminfo");
        let bytes = |key| field(&accounts, key).map(|kibibytes| kibibytes << 10);
        let free = bytes("MemAvailable:").zip(bytes("SwapFree:")).map(|(memory, swap)| memory + swap);
        let strict = read("/proc/sys/vm/overcommit_memory").trim() == "2";
        let uncommitted = bytes("CommitLimit:").zip(bytes("Committed_AS:")).filter(|_| strict);
        let unused = self.groups.iter().map(Group::unused).min();
        [
            (free, "the host has free"),
            (uncommitted.map(|(limit, taken)| limit.saturating_sub(taken)), "the host has yet to commit"),
            (unused, "the job's cgroup has left"),
        ]
        .into_iter()
        .filter_map(|(bytes, source)| Some(Limit { bytes: bytes?, source }))
        .fold(self.limit(), Limit::min)
    }
}

/// Fails for more memory than this process could ever touch.
pub fn check_possible(size: usize) -> Result<()> {
    // No limit is so low that less would be worth reading it for.
    match (size >= 16 << 20).then(|| Host::detect().limit()) {
        Some(Limit { bytes, source }) if size as u64 > bytes => {
            let [size, most] = [size as u64, bytes].map(ByteSize);
            Err(Error::OutOfMemory(format!("cannot allocate {size}: {source} {most}; ask for less")))
        }
        _ => Ok(()),
    }
}

/// The largest segment that this process's own limits allow, if it maps that of `mapped` ranks.
pub fn process_limit(mapped: usize) -> Option<Limit> {
    let file = getrlimit(Resource::Fsize).current.map(|bytes| Limit { bytes, source: "ulimit -f allows" });
    let address_space = getrlimit(Resource::As).current.map(|limit| {
        let taken = field(&read("/proc/self/status"), "VmSize:").unwrap_or(0) << 10;
        let left = limit.saturating_sub(taken);
        Limit {
            bytes: (left - SPARE_ADDRESS_SPACE.min(left / 2)) / mapped as u64,
            source: "ulimit -v allows",
        }
    });
    file.into_iter().chain(address_space).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_above_the_process_counts() {
        let root = cgroup::pretend(&[
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "5000\n"),
            ("job/memory.current", "3000\n"),
            ("job/memory.stat", "anon 900\nactive_file 100\ninactive_file 2000\n"),
            ("other/memory.max", "10\n"),
            ("memory/memory.limit_in_bytes", "700\n"),
        ]);
        let host =
            |memberships| Host { installed: 8000, swap: 1000, groups: groups(root.path(), memberships) };
        let limits = |host: Host| (host.limit().bytes, host.memory(), host.available().bytes);
        assert_eq!(limits(host("0::/job/step\n")), (5000, 5000, 4100));
        assert_eq!(limits(host("5:cpu:/other\n4:memory:/outside/the/container\n")), (700, 700, 700));
        assert_eq!(limits(host("0::/\n")), (9000, 8000, 9000));
    }
}
