//! Collectives over teams and active sets.
//!
//! An active set is a conduit team, which has its own means of synchronising. `pSync` and `pWrk` are
//! therefore never touched.

use std::fmt;
use std::sync::Arc;

use conduit::{Buffer, Error, Operator, Result, Spacing};

use crate::call::Call;
use crate::rma::Strides;
use crate::runtime::{Runtime, byte_count};
use crate::team;

/// Who takes part, as `c/internal.h` declares it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Among {
    team: usize,
    /// The next three stand instead of the team.
    is_active_set: bool,
    start: i32,
    log_stride: i32,
    size: i32,
}

/// The two arrays of a collective, and the size of their elements.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arrays {
    pub(crate) dest: *mut u8,
    pub(crate) source: *const u8,
    /// The routine's `nelems` or `nreduce`.
    pub(crate) count: usize,
    /// In bytes.
    pub element_size: usize,
}

/// What each member of a reduction gets.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum Extent {
    /// The combination of all members.
    All,
    /// That of the members up to and including itself.
    Inclusive,
    /// That of the members before it. The first gets zeros.
    Exclusive,
}

/// Checks an argument that the specification has as an `int`.
pub fn not_negative(name: &str, value: i32) -> Result<u32> {
    u32::try_from(value).map_err(|_| Error::Invalid(format!("{name} is {value}; it must not be negative")))
}

/// One call of a collective routine.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) team: &'a conduit::Team,
    pub(crate) call: Call,
    /// The root of a broadcast leaves its `dest` alone.
    pub(crate) is_active_set: bool,
}

impl Runtime {
    /// Checks who takes part, and calls the routine.
    #[inline]
    pub fn among(
        &self,
        call: Call,
        who: &Among,
        routine: impl FnOnce(Collective<'_>) -> Result<()>,
    ) -> Result<()> {
        let &Among { team, is_active_set, start, log_stride, size } = who;
        let is_world = match is_active_set {
            true => (start, log_stride, size as u32) == (0, 0, self.job.size()),
            false => team == team::WORLD,
        };
        let other = if is_world { None } else { Some(self.members(who)?) };
        routine(Collective {
            runtime: self,
            team: other.as_deref().unwrap_or(self.job.world()),
            call,
            is_active_set,
        })
    }

    fn members(&self, who: &Among) -> Result<Arc<conduit::Team>> {
        if !who.is_active_set {
            let invalid = || Error::Invalid("the team is SHMEM_TEAM_INVALID; only members may call".into());
            return Ok(self.teams.find(who.team)?.ok_or_else(invalid)?.members.clone());
        }
        let stride = 1u32.checked_shl(not_negative("logPE_stride", who.log_stride)?).unwrap_or(u32::MAX);
        self.job.strided_team(
            not_negative("PE_start", who.start)?,
            stride,
            not_negative("PE_size", who.size)?,
        )
    }
}

impl<'a> Collective<'a> {
    #[inline(always)]
    fn target(self, address: *mut u8, len: usize) -> Result<Buffer<'a>> {
        self.buffer("dest", address, len)
    }

    #[inline(always)]
    fn source(self, address: *const u8, len: usize) -> Result<Buffer<'a>> {
        match self.buffer("source", address, len) {
            Err(_) if self.runtime.is_constant(address, len) => Ok(Buffer::Private(address.cast_mut())),
            other => other,
        }
    }

    #[inline(always)]
    fn buffer(self, role: &str, address: *const u8, len: usize) -> Result<Buffer<'a>> {
        match len {
            0 => Ok(Buffer::Private(std::ptr::null_mut())),
            _ => self
                .runtime
                .resolve(role, address, len)
                .map(|(segment, offset)| Buffer::Symmetric(segment, offset)),
        }
    }

    /// With `SHMEM_DEBUG`, checks that the members pass the same arrays and `more`.
    #[inline(always)]
    fn agree(self, arrays: Arrays, more: fmt::Arguments<'_>) -> Result<()> {
        if self.runtime.checks_agreement() { self.compare(arrays, more) } else { Ok(()) }
    }

    #[cold]
    fn compare(self, arrays: Arrays, more: fmt::Arguments<'_>) -> Result<()> {
        // The addresses of empty arrays do not matter.
        let [dest, source] = [arrays.dest.cast_const(), arrays.source]
            .map(|address| self.runtime.place(if arrays.count == 0 { std::ptr::null() } else { address }));
        let count = arrays.count;
        self.runtime.agree(
            self.team,
            self.call,
            format_args!("dest={dest}, source={source}, nelems={count}{more}"),
        )
    }

    /// `shmem_sync` and `shmem_team_sync`.
    #[inline]
    pub fn sync(self) -> Result<()> {
        self.runtime.agree_on_barrier(self.team, self.call)?;
        self.team.barrier()
    }

    /// `shmem_barrier`.
    pub fn barrier(self) -> Result<()> {
        self.runtime.job.quiet().and_then(|()| self.sync())
    }

    /// The `broadcast` routines.
    #[inline]
    pub fn broadcast(self, arrays: Arrays, root: i32) -> Result<()> {
        let (len, root) = (byte_count(arrays.count, arrays.element_size)?, not_negative("PE_root", root)?);
        let (source, target) = (self.source(arrays.source, len)?, self.target(arrays.dest, len)?);
        self.agree(arrays, format_args!(", PE_root={root}"))?;
        // SAFETY: both arrays have been checked, and a private one is empty, or a constant that is only read.
        unsafe {
            self.team.broadcast(root, source, target, len)?;
            if !self.is_active_set && self.team.index() == root && arrays.source != arrays.dest {
                ucx::internal::copy(arrays.source, arrays.dest, len);
            }
        }
        Ok(())
    }

    /// The `fcollect` routines.
    pub fn concatenate_equal(self, arrays: Arrays) -> Result<()> {
        let len = byte_count(arrays.count, arrays.element_size)?;
        self.agree(arrays, format_args!(""))?;
        self.concatenate_these(arrays, &vec![len; self.team.size() as usize])
    }

    /// The `collect` routines.
    pub fn concatenate(self, arrays: Arrays) -> Result<()> {
        self.runtime.agree(self.team, self.call, format_args!("dest={}", self.runtime.place(arrays.dest)))?;
        self.concatenate_these(
            arrays,
            &self.team.all_gather_slice(&[byte_count(arrays.count, arrays.element_size)?])?,
        )
    }

    /// `lens` has the bytes that each member brings.
    pub(crate) fn concatenate_these(self, arrays: Arrays, lens: &[usize]) -> Result<()> {
        self.source(arrays.source, lens[self.team.index() as usize])?;
        let target =
            self.target(arrays.dest, lens.iter().fold(0, |sum, &len| usize::saturating_add(sum, len)))?;
        // SAFETY: both arrays have been checked.
        unsafe { self.team.concatenate(arrays.source, target, lens) }
    }

    /// The `alltoall` routines.
    pub fn all_to_all(self, arrays: Arrays) -> Result<()> {
        let block_len = byte_count(arrays.count, arrays.element_size)?;
        let len = byte_count(self.team.size() as usize, block_len)?;
        let (source, target) = (self.source(arrays.source, len)?, self.target(arrays.dest, len)?);
        self.agree(arrays, format_args!(""))?;
        // SAFETY: a private buffer is empty, or a constant that is only read.
        unsafe { self.team.all_to_all(source, target, block_len) }
    }

    /// The `alltoalls` routines.
    pub fn all_to_all_strided(self, arrays: Arrays, dest_stride: isize, source_stride: isize) -> Result<()> {
        let (count, element_size) =
            (byte_count(self.team.size() as usize, arrays.count)?, arrays.element_size);
        let strides = Strides { dest: dest_stride, source: source_stride, block: 1, count, element_size };
        let [(target_step, dest_len), (source_step, source_len)] =
            if strides.is_empty() { Default::default() } else { strides.in_bytes()? };
        let (source, target) = (self.source(arrays.source, source_len)?, self.target(arrays.dest, dest_len)?);
        self.agree(arrays, format_args!(", dst={dest_stride}, sst={source_stride}"))?;
        // SAFETY: a private buffer is empty, or a constant that is only read.
        unsafe {
            self.team.all_to_all_strided(
                source,
                target,
                arrays.count,
                Spacing { element_size, source_step, target_step },
            )
        }
    }

    /// The reductions and the scans.
    ///
    /// # Safety
    /// `operator` must be sound for the arrays.
    #[inline]
    pub unsafe fn reduce(self, arrays: Arrays, extent: Extent, operator: &impl Operator) -> Result<()> {
        let (count, len) = (arrays.count, byte_count(arrays.count, arrays.element_size)?);
        let (source, target) = (self.source(arrays.source, len)?, self.target(arrays.dest, len)?);
        self.agree(arrays, format_args!(""))?;
        // SAFETY: both arrays have been checked, and a private one is empty, or a constant that is only read.
        unsafe {
            match extent {
                Extent::All => return self.team.reduce_all(source, target, count, operator),
                Extent::Inclusive => return self.team.inclusive_scan(source, target, count, operator),
                Extent::Exclusive => self.team.exclusive_scan(source, target, count, operator)?,
            }
            if self.team.index() == 0 && len > 0 {
                arrays.dest.write_bytes(0, len);
            }
        }
        Ok(())
    }
}
