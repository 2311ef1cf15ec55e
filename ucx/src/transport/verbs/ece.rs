//! Enhanced connection establishment: the options that the two ends of a reliable connection agree on.
//!
//! The options are the vendor's own. Only those of NVIDIA's adapters have a published layout: a version in the
//! top four bits, and from version 2 on selective repeat in the lowest. Go-back-N is that bit left clear.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::abi::Ece;
use super::objects::QueuePair;
use crate::config::EceChoice;
use crate::logging::emit;

const MELLANOX: u32 = 0x15b3;
const VERSION_SHIFT: u32 = 28;
const SELECTIVE_REPEAT_VERSION: u32 = 2;
const SELECTIVE_REPEAT: u32 = 1;

/// What a queue pair does about a lost packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    SelectiveRepeat,
    GoBackN,
    /// Whatever the device does when it is told nothing.
    Default,
}

/// What one end supports, or what both have. It travels in addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Options {
    vendor: U32,
    bits: U32,
}

impl Options {
    /// `None` for what a device or a peer without ECE reports.
    pub fn new(Ece { vendor_id, options, .. }: Ece) -> Option<Self> {
        let has_version = vendor_id != MELLANOX || options >> VERSION_SHIFT != 0;
        (vendor_id != 0 && options != 0 && has_version)
            .then(|| Self { vendor: vendor_id.into(), bits: options.into() })
    }

    pub fn raw(self) -> Ece {
        Ece { vendor_id: self.vendor.get(), options: self.bits.get(), comp_mask: 0 }
    }

    /// What a new queue pair supports, as far as `UCX_RC_ECE` allows.
    pub fn offered_by(pair: &QueuePair, choice: EceChoice) -> Option<Self> {
        let supported = Self::new(pair.query_ece().ok()?)?;
        match choice {
            EceChoice::Auto | EceChoice::Most => Some(supported),
            EceChoice::Only(options) => agree(Some(supported), Self::new(Ece { options, ..supported.raw() })),
        }
    }
}

/// What both ends have. It is the same whichever end works it out.
pub fn agree(ours: Option<Options>, theirs: Option<Options>) -> Option<Options> {
    let (ours, theirs) = (ours?.raw(), theirs?.raw());
    let options = match ours.vendor_id {
        vendor if vendor != theirs.vendor_id => return None,
        MELLANOX => {
            let version = ours.options.min(theirs.options) >> VERSION_SHIFT;
            let common = ours.options & theirs.options & ((1 << VERSION_SHIFT) - 1);
            version << VERSION_SHIFT | if version >= SELECTIVE_REPEAT_VERSION { common } else { 0 }
        }
        // Bits of unknown meaning cannot be combined.
        _ => (ours.options == theirs.options).then_some(ours.options)?,
    };
    Options::new(Ece { options, ..ours })
}

pub fn retry(agreed: Option<Options>) -> Retry {
    match agreed.map(Options::raw) {
        Some(Ece { vendor_id: MELLANOX, options, .. }) if options & SELECTIVE_REPEAT != 0 => {
            Retry::SelectiveRepeat
        }
        Some(Ece { vendor_id: MELLANOX, .. }) => Retry::GoBackN,
        _ => Retry::Default,
    }
}

/// Sets the options, which must come before the move to RTR. Returns those that the pair has now.
pub fn apply(pair: &QueuePair, agreed: Option<Options>) -> Option<Options> {
    let refused = |cause: &_| emit!(Info, "queue pair {:#x} goes on without ECE: {cause}", pair.number);
    agreed.filter(|options| pair.set_ece(options.raw()).inspect_err(refused).is_ok())
}

/// Takes back options that were applied. Returns whether it could.
pub fn withdraw(pair: &QueuePair, applied: Options) -> bool {
    emit!(Info, "queue pair {:#x} does not connect with ECE {applied:x?}, and tries without", pair.number);
    pair.set_ece(Ece { options: 0, ..applied.raw() }).is_ok()
}

/// What the device has kept of the options that were applied, after the move to RTR.
pub fn accepted(pair: &QueuePair, applied: Option<Options>) -> Option<Options> {
    let kept = applied.and_then(|_| agree(applied, Options::new(pair.query_ece().ok()?)));
    emit!(Debug, "queue pair {:#x}: ECE {kept:x?}, retry mode {:?}", pair.number, retry(kept));
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(vendor_id: u32, options: u32) -> Option<Options> {
        Options::new(Ece { vendor_id, options, comp_mask: 0 })
    }

    #[test]
    fn the_retry_mode_is_the_best_that_both_have() {
        let [selective, plain, old, none] =
            [0x2000_0001, 0x2000_0000, 0x1000_0001, 1].map(|bits| options(MELLANOX, bits));
        for (ours, theirs, expected) in [
            (selective, selective, Retry::SelectiveRepeat),
            (selective, plain, Retry::GoBackN),
            (selective, old, Retry::GoBackN),
            (selective, none, Retry::Default),
            (selective, options(0x1234, 0x2000_0001), Retry::Default),
        ] {
            assert_eq!([retry(agree(ours, theirs)), retry(agree(theirs, ours))], [expected; 2]);
        }
    }

    #[test]
    fn nothing_is_agreed_that_one_end_lacks() {
        let mellanox = |bits| options(MELLANOX, bits);
        assert_eq!(agree(mellanox(0x3000_0007), mellanox(0x2000_000d)), mellanox(0x2000_0005));
        assert_eq!(agree(options(7, 6), options(7, 6)), options(7, 6));
        assert_eq!(agree(options(7, 6), options(7, 2)), None);
    }
}
