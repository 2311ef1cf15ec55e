//! The control groups that this process is in.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const ROOT: &str = "/sys/fs/cgroup";

pub fn read(file: impl AsRef<Path>) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}

pub fn memberships() -> String {
    read("/proc/self/cgroup")
}

#[derive(Clone, Copy)]
pub enum Version {
    One,
    Two,
}

/// The directories in which `controller` may limit this process: its own group's, and those above.
pub fn levels(root: &Path, memberships: &str, controller: &str) -> Vec<(PathBuf, Version)> {
    let above = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, version) = match controllers {
            "" => (root.to_owned(), Version::Two),
            _ if controllers.split(',').any(|name| name == controller) => {
                (root.join(controller), Version::One)
            }
            _ => return None,
        };
        Some(Vec::from_iter(Path::new(group).ancestors().map(|level| (mount.join(level), version))))
    };
    memberships.lines().filter_map(above).flatten().collect()
}

/// The CPU time that the processes of one group share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    /// As a number of CPUs.
    pub cpus: f64,
    /// Tells the group from others on the host, even where containers give them one name.
    pub group: u64,
}

impl Quota {
    /// The tightest that holds for this process.
    pub fn detect() -> Option<Self> {
        Self::find(Path::new(ROOT), &memberships())
    }

    fn find(root: &Path, memberships: &str) -> Option<Self> {
        let of_level = |(directory, version): (PathBuf, Version)| {
            let files: &[&str] = match version {
                Version::One => &["cpu.cfs_quota_us", "cpu.cfs_period_us"],
                Version::Two => &["cpu.max"],
            };
            let text = String::from_iter(files.iter().map(|file| read(directory.join(file))));
            // No limit is `max` or -1.
            let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
            let cpus = numbers.next()?? as f64 / numbers.next()?? as f64;
            Some(Self { cpus, group: directory.metadata().ok()?.ino() })
        };
        levels(root, memberships, "cpu")
            .into_iter()
            .filter_map(of_level)
            .min_by(|a, b| a.cpus.total_cmp(&b.cpus))
    }
}

#[cfg(test)]
pub fn pretend(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in files {
        let file = root.path().join(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    root
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_quota_above_the_process_counts() {
        let root = pretend(&[
            ("job/step/task/cpu.max", "max 100000\n"),
            ("job/step/cpu.max", "400000 100000\n"),
            ("job/cpu.max", "75000 50000\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("cpu/old/cpu.cfs_quota_us", "200000\n"),
            ("cpu/old/cpu.cfs_period_us", "100000\n"),
        ]);
        let cpus = |memberships| Quota::find(root.path(), memberships).map(|quota| quota.cpus);
        assert_eq!(cpus("0::/job/step/task\n"), Some(1.5));
        assert_eq!(cpus("3:cpuset:/job\n2:cpu,cpuacct:/old\n0::/\n"), Some(2.0));
        assert_eq!(cpus("2:cpu:/\n0::/\n"), None);
    }
}
