//! Giving up the links to hosts that are cut off.

use std::os::fd::AsFd;

use super::{PATROL, Switchboard};
use crate::error::{Attempting, Result};
use crate::sys::poller::Timer;
use crate::transport::Inbox;
use crate::transport::liveness::{CUT_OFF, Liveness};

impl<C: AsFd> Switchboard<C> {
    /// From now on, polls look at the links now and then.
    pub fn patrolled(mut self, liveness: Liveness) -> Result<Self> {
        if let Some(period) = liveness.period() {
            let timer = Timer::new().and_then(|timer| self.poller.add(&timer, PATROL).map(|()| timer));
            self.patrol =
                Some((liveness, timer.inspect(|timer| timer.start(period)).attempting("make a timer")?));
        }
        Ok(self)
    }

    /// Returns whether any link has failed.
    pub(super) fn go_round(&mut self, inbox: &mut dyn Inbox) -> bool {
        let Some(&(liveness, ref timer)) = self.patrol.as_ref() else { return false };
        timer.silence();
        liveness.period().inspect(|&period| timer.start(period));
        let lost = self.channels().filter(|(_, channel)| liveness.is_cut_off(channel)).map(|(link, _)| link);
        let lost = Vec::from_iter(lost);
        lost.iter().for_each(|&link| self.fail(link, CUT_OFF, inbox));
        !lost.is_empty()
    }
}
