//! What `make fuzz` feeds arbitrary bytes to. Only that build and the tests have this module.

use crate::bootstrap::fuzzing as bootstrap;
use crate::launch::fuzzing as launch;

/// A name, a function that panics if it finds a fault, and inputs to start from.
pub type Target = (&'static str, fn(&[u8]), fn() -> Vec<Vec<u8>>);

/// One for each kind of input.
pub const TARGETS: &[Target] = &[
    ("pmi", bootstrap::pmi, bootstrap::pmi_seeds),
    ("control", bootstrap::control, bootstrap::control_seeds),
    ("agents", launch::agent, launch::agent_seeds),
    ("hosts", launch::hosts, launch::host_seeds),
    ("amounts", crate::limits::fuzz, || vec![b"5/8/H".into(), b"1.5GiB".into(), b"0x1000".into()]),
];

#[test]
fn every_target_takes_every_start_of_its_seeds() {
    for (_, run, seeds) in TARGETS {
        seeds().iter().for_each(|seed| (0..=seed.len()).for_each(|len| run(&seed[..len])));
    }
}
