//! The operations in flight, oldest first.

use std::collections::VecDeque;

use ucx::Request;

use crate::failure::Result;

/// As the number for [`Window::make_room`], it waits for every operation.
pub const ALL: u64 = u64::MAX;

/// Each operation's number and output go to a `done` once it is seen to be complete.
pub struct Window<T = ()> {
    size: u64,
    pending: VecDeque<(u64, Request<T>)>,
}

impl<T> Window<T> {
    pub fn new(size: u64) -> Self {
        Self { size, pending: VecDeque::with_capacity(size as usize) }
    }

    #[inline(always)]
    pub fn add(
        &mut self,
        number: u64,
        request: Request<T>,
        done: impl FnOnce(u64, T) -> Result<()>,
    ) -> Result<()> {
        if request.is_complete() {
            return done(number, request.wait()?);
        }
        self.pending.push_back((number, request));
        Ok(())
    }

    /// Calls `idle` until operation `number` fits, which also means that its slot in a buffer is free.
    #[inline(always)]
    pub fn make_room(
        &mut self,
        number: u64,
        mut idle: impl FnMut() -> Result<()>,
        mut done: impl FnMut(u64, T) -> Result<()>,
    ) -> Result<()> {
        while let Some((oldest, request)) = self.pending.front_mut()
            && *oldest + self.size <= number
        {
            match request.check() {
                Some(outcome) => {
                    done(*oldest, outcome?)?;
                    self.pending.pop_front();
                }
                None => idle()?,
            }
        }
        Ok(())
    }
}

/// A `done` for operations whose output does not matter.
pub fn ignore<T>(_number: u64, _output: T) -> Result<()> {
    Ok(())
}
