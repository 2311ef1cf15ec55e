//! What `make fuzz` feeds arbitrary bytes to. Only that build and the tests have this module.

mod frames;
mod pipe;
mod records;

/// A name, a function that panics if it finds a fault, and inputs to start from.
pub type Target = (&'static str, fn(&[u8]), fn() -> Vec<Vec<u8>>);

/// One for each kind of input.
pub const TARGETS: &[Target] = &[
    ("frames", frames::run, frames::seeds),
    ("rings", crate::transport::shm::fuzzing::run, crate::transport::shm::fuzzing::seeds),
    ("addresses", records::address, records::address_seeds),
    ("keys", records::key, records::key_seeds),
    ("handshakes", crate::transport::fuzzing::run, crate::transport::fuzzing::seeds),
    ("configuration", crate::config::fuzzing::run, crate::config::fuzzing::seeds),
];

/// Reads an input from its front. Beyond its end there are zeros.
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        self.0.split_off(..most.min(self.0.len())).expect("it is long enough")
    }

    pub fn byte(&mut self) -> usize {
        self.bytes(1).first().map_or(0, |&byte| byte.into())
    }

    pub fn short(&mut self) -> usize {
        self.byte() | self.byte() << 8
    }

    pub fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.byte() % choices.len()]
    }
}

/// Flips the bits of `bytes` that are set in `changes`. So an input need not guess their random parts.
fn flip(bytes: &mut [u8], changes: &[u8]) {
    bytes.iter_mut().zip(changes).for_each(|(byte, change)| *byte ^= change);
}

#[test]
fn every_target_takes_its_seeds_whole_and_cut_short() {
    for (_, run, seeds) in TARGETS {
        seeds()
            .iter()
            .for_each(|seed| [1, 2, 3].into_iter().for_each(|part| run(&seed[..seed.len() / part])));
    }
}
