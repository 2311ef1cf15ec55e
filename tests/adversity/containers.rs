//! Jobs under the restrictions of containers.

use crate::harness::{MAPPED, RINGS, Run, TCP};
use crate::{isolated, pretended_cgroup, program};

const MIB: usize = 1 << 20;
const MUST_MAP: &[(&str, &str)] = &[("MUST_MAP", "1")];

/// The script ends with the launcher and its options. Each PE allocates `size` bytes, and fills all of them.
fn bulk(namespaces: &str, script: &str, size: usize) -> Option<Run> {
    Some(isolated(namespaces, &format!("{script} \"$1\" {size} {size}"))?.arg(program("bulk")))
}

#[test]
fn an_ordinary_user_needs_no_room_in_dev_shm() {
    let script = "mount -t tmpfs -o size=16m tmpfs /dev/shm; exec unshare --map-user=1000 --map-group=1000 \"$0\" -n 4";
    let Some(job) = bulk("--mount", script, 128 * MIB) else { return };
    job.with(MUST_MAP).finish().expect_ok_from(4);
}

/// Neither may trace the other, and both are process 1.
#[test]
fn ranks_in_namespaces_of_their_own_share_memory() {
    let script = "exec \"$0\" -n 2 unshare --map-root-user --pid --fork --kill-child --mount-proc";
    for settings in [MUST_MAP, RINGS, TCP] {
        let Some(job) = bulk("--mount", script, 8 * MIB) else { return };
        job.with(settings).finish().expect_ok_from(2);
    }
}

#[test]
fn a_launcher_that_is_process_1_reports_a_death() {
    let script = "exec \"$0\" -n 4 \"$1\" 1 2 2 100 9 0";
    for namespaces in ["--pid --fork --mount-proc", "--pid --fork"] {
        let Some(job) = isolated(namespaces, script) else { return };
        job.arg(program("mortal")).finish().expect_message(137, &["rank 2 was killed by signal 9"]);
    }
}

#[test]
fn a_memory_cgroup_shrinks_the_default_heap_and_refuses_one_that_is_too_large() {
    let script = format!("{} exec \"$0\" -n 4", pretended_cgroup("memory.max", &(200 * MIB).to_string()));
    let Some(job) = bulk("--mount", &script, 16 * MIB) else { return };
    job.with(MAPPED).finish().expect_ok_from(4);
    let job = bulk("--mount", &script, 16 * MIB).unwrap().with(&[("SHMEM_SYMMETRIC_SIZE", "64m")]);
    job.finish()
        .expect_message(1, &["shmem_init: SHMEM_SYMMETRIC_SIZE=64m", "the job's cgroup allows 200.0 MiB"]);
}
