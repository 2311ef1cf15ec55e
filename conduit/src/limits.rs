//! How much memory this host can really give. Shared memory reserves nothing when it is made, so without
//! this check a segment that is too large would end in the kernel's killing a rank.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    pub bytes: u64,
    /// What sets it, for a message.
    pub source: &'static str,
}

impl MemoryLimit {
    pub fn detect() -> Self {
        let system = rustix::system::sysinfo();
        let installed = (system.totalram + system.totalswap) as u64 * u64::from(system.mem_unit);
        let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        match cgroup_limit(Path::new("/sys/fs/cgroup"), &memberships) {
            Some(bytes) if bytes < installed => Self { bytes, source: "the job's cgroup allows" },
            _ => Self { bytes: installed, source: "the host has" },
        }
    }
}

/// The lowest limit on the way up from this process's group, in either version of cgroups.
fn cgroup_limit(root: &Path, memberships: &str) -> Option<u64> {
    let lowest = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit = |level: &Path| {
            std::fs::read_to_string(mount.join(level).join(file)).ok()?.trim().parse::<u64>().ok()
        };
        Path::new(group).ancestors().filter_map(limit).min()
    };
    memberships.lines().filter_map(lowest).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "5000\n"),
            ("other/memory.max", "10\n"),
            ("memory/memory.limit_in_bytes", "700\n"),
        ] {
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        assert_eq!(cgroup_limit(root.path(), "0::/job/step\n"), Some(5000));
        assert_eq!(cgroup_limit(root.path(), "5:cpu:/other\n4:memory:/outside/the/container\n"), Some(700));
        assert_eq!(cgroup_limit(root.path(), "0::/\n"), None);
    }
}
