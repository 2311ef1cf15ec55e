//! Processes that the ranks started and left behind.
//!
//! The launcher adopts orphans, so each of them becomes its child once the parent has gone. The ranks can
//! therefore stay in the terminal's process group, where job control and debuggers work.

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

/// Deeper than any real tree of processes.
const MAX_GENERATIONS: usize = 1000;

pub struct Strays {
    /// Children from before the job, such as a shell's process substitution. They are not ours to end.
    inherited: Vec<Pid>,
}

impl Strays {
    pub fn adopt() -> std::io::Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        Ok(Self { inherited: children() })
    }

    pub fn kill_all(&self) {
        for _ in 0..MAX_GENERATIONS {
            let mut strays = children();
            strays.retain(|&child| {
                !self.inherited.contains(&child) && process::kill_process(child, Signal::KILL).is_ok()
            });
            if strays.is_empty() {
                return;
            }
            // A failure means that it has been reaped already.
            strays.into_iter().for_each(|stray| _ = process::waitpid(Some(stray), WaitOptions::empty()));
        }
    }
}

fn children() -> Vec<Pid> {
    let is_child = |id| {
        process::waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
    };
    if !is_child(WaitId::All) {
        return Vec::new();
    }
    // The kernel vouches for each, so this is right even if /proc belongs to another namespace.
    let pid = |entry: std::fs::DirEntry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
    let everyone = std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(pid);
    everyone.filter(|&pid| is_child(WaitId::Pid(pid))).collect()
}
