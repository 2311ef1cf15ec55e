//! The same binaries under Hydra, Open MPI's mpirun and Slurm.

use crate::harness::{compile, gasnet_client};
use crate::{
    OPEN_MPI, OPEN_MPI_ON_THREE, THREE_PAIRS, fault, on_login, runs_the_programs, uses_the_right_paths,
};

/// A job ends as under Culvert's own launcher, which may add messages of its own.
fn ends_by_the_rules(launcher: &str) {
    for status in [0, 7] {
        let outcome = fault(launcher, &format!("global-exit-{status}")).expect_status(status);
        assert!(
            outcome.stdout.matches("unfinished").count() == 6 && !outcome.stderr.contains("culvert"),
            "{outcome:?}"
        );
    }
    assert_eq!(fault(launcher, "nobody-finalizes").expect_status(0).stdout, "5\n");
    for (name, message) in [
        ("pe-too-high", "rank 5: shmem_long_p: there is no PE 6"),
        ("exit-0", "rank 5 exited with status 0 without"),
    ] {
        let outcome = fault(launcher, name).expect_status(1);
        assert!(
            outcome.stderr.matches("culvert: ").count() == 1 && outcome.stderr.contains(message),
            "{outcome:?}"
        );
    }
    let too_late = fault(launcher, "init-again-too-late").expect_status(1);
    assert!(too_late.stderr.contains("culvert: "), "{too_late:?}");
    assert_ne!(fault(launcher, "kill").status, Some(0));
    let alone =
        on_login(launcher).args(["env", "GASNET_EXITTIMEOUT=1"]).arg(gasnet_client("exits", "ucx-par"));
    let outcome = alone.args(["gasnet_exit", "exit"]).finish().expect_status(7);
    assert_eq!(
        ["buffered", "SIGQUIT"].map(|line| outcome.stdout.matches(line).count()),
        [6, 5],
        "{outcome:?}"
    );
}

fn passes(launcher: &str, hosts: [&str; 6]) {
    runs_the_programs(launcher);
    uses_the_right_paths(on_login(launcher), &hosts);
    ends_by_the_rules(launcher);
}

#[test]
fn under_hydra() {
    passes("mpiexec.hydra -hosts n1:2,n2:2,n3:2 -n 6", THREE_PAIRS);
    uses_the_right_paths(on_login("mpiexec.hydra -pmi-port -n 2"), &["login"; 2]);
}

#[test]
fn under_open_mpi() {
    passes(&format!("{OPEN_MPI} {OPEN_MPI_ON_THREE}"), THREE_PAIRS);
}

#[test]
fn under_slurm_with_pmi2() {
    passes("srun --quiet --mpi=pmi2 -n 6", ["login"; 6]);
}

#[test]
fn under_slurm_with_pmix() {
    passes("srun --quiet --mpi=pmix -n 6", ["login"; 6]);
}

/// Without `--kill-on-bad-exit`, Slurm leaves the others running.
#[test]
fn the_death_of_rank_0_ends_the_others() {
    let script =
        "[ $PMI_RANK != 0 ] || exec timeout --foreground -s KILL 3 \"$0\" announce; exec \"$0\" announce";
    let outcome =
        on_login("srun --quiet --mpi=pmi2 -n 3").shell(script).arg(compile("tests/c/faults.c", &[])).finish();
    assert!(outcome.status != Some(0) && outcome.stderr.matches("culvert: ").count() == 1, "{outcome:?}");
}

#[test]
fn srun_without_pmi_is_refused_unless_jobs_of_one_are_meant() {
    let job = || on_login("srun --quiet --mpi=none -n 2").arg(compile("tests/c/everyone.c", &[]));
    assert!(job().finish().expect_status(1).stderr.contains("give it --mpi=pmi2"));
    job().with(&[("GASNET_UCX_SPAWNER", "none")]).finish().expect_ok_from(2);
}

#[test]
fn oshrun_works_inside_an_allocation() {
    let job =
        on_login("salloc --quiet -n 2").arg(crate::harness::prefix().join("bin/oshrun")).args(["-n", "2"]);
    uses_the_right_paths(job, &["login"; 2]);
}

#[test]
fn gasnetrun_hands_over_to_another_launcher() {
    let template = [("MPIRUN_CMD", "mpiexec.hydra -n %N %C")];
    for spawner in ["mpi", "pmi", "pmix"] {
        let job = on_login(&format!("gasnetrun_ucx -n 2 -spawner={spawner}")).with(&template);
        uses_the_right_paths(job, &["login"; 2]);
    }
}
