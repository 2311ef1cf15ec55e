//! Replacing a queue pair that has broken without its sender being told, on Soft-RoCE.
//!
//! The driver repeats reads, and its packets overtake each other between CPUs. So a repeat can arrive after the read
//! has completed and its region has been dropped. The receiver's pair then breaks, and the sender ignores the refusal
//! as old. The receiver therefore looks at its pairs, and says at which packet one has stopped.

use std::time::{Duration, Instant};

use super::Connections;
use crate::error::Result;
use crate::transport::{Inbox, LinkId};

/// The driver raises no event, so this is how long such a link stands still.
pub const INSPECT_EVERY: Duration = Duration::from_millis(200);

impl Connections {
    /// The receiver's side. Returns whether there were any.
    pub(super) fn report_broken_pairs(&mut self, now: Instant, inbox: &mut dyn Inbox) -> bool {
        let mut any = false;
        self.inspect_at = None;
        for id in 0..self.links.len() {
            let Some(link) = self.links[id].as_deref_mut() else { continue };
            let (Some(pair), Some(mut granted)) = (&link.receiver, link.inspected) else { continue };
            let Some(packet) = pair.broken_at() else {
                self.inspect_at = Some(now + INSPECT_EVERY);
                continue;
            };
            self.take_all_completions(inbox);
            let link = self.links[id].as_deref_mut().expect("completions close no link");
            // A frame that has not arrived whole is sent again from its start.
            (link.partial, link.inspected) = (Vec::new(), None);
            granted.broken_at = Some(packet);
            link.unsaid.push_back(granted.pack());
            self.wait(id);
            any = true;
        }
        any
    }

    /// The sender's side.
    pub(super) fn mend(&mut self, id: LinkId, packet: u32, inbox: &mut dyn Inbox) -> Result<()> {
        self.take_all_completions(inbox);
        // Otherwise it has heard of the break, and has asked for a new pair already.
        if let Some((link, _)) = self.parts(id).filter(|(link, _)| link.sender.is_connected()) {
            link.sender.void_before(packet)?;
            self.ask(id);
        }
        Ok(())
    }
}
