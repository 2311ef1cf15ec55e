//! libFuzzer on the target that `FUZZ_TARGET` names. Its seeds are first written to `FUZZ_CORPUS`.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

static TARGET: LazyLock<ucx::fuzzing::Target> = LazyLock::new(|| {
    let all = [ucx::fuzzing::TARGETS, conduit::fuzzing::TARGETS].concat();
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    *all.iter().find(|(known, ..)| *known == name).unwrap_or_else(|| {
        let names = Vec::from_iter(all.iter().map(|(known, ..)| *known)).join(", ");
        eprintln!("FUZZ_TARGET={name:?} is not valid: expected one of {names}");
        std::process::exit(2)
    })
});

fn write_seeds() {
    let Some(corpus) = std::env::var_os("FUZZ_CORPUS") else { return };
    for (index, seed) in TARGET.2().iter().enumerate() {
        std::fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed)
            .expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| TARGET.1(input));
