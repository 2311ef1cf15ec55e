//! Put, get and atomics on one rank's memory: a load or store for a neighbour, and otherwise a `ucx` operation.
//!
//! Every atomic is applied by a CPU, whoever issues it, so all atomics on a word are coherent.

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use ucx::internal::copy;
use ucx::{Atomic, Buffer, Endpoint, Region, RemoteKey, Request, Word};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Rank;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::ranks::Ranks;
use crate::roster::out_of_step;

/// What a rank says of its memory. The key follows.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Offer {
    address: U64,
    pub size: U64,
    /// Neighbours can map it.
    pub shared: u8,
}

impl Offer {
    pub fn pack(region: &Region, shared: bool) -> Vec<u8> {
        let (address, size) = (region.as_ptr().addr() as u64, region.size() as u64);
        let offer = Self { address: address.into(), size: size.into(), shared: shared.into() };
        [offer.as_bytes(), region.key()].concat()
    }

    pub fn read(rank: Rank, packed: &[u8]) -> Result<(Self, &[u8])> {
        Self::read_from_prefix(packed).map_err(|_| out_of_step(rank))
    }
}

/// Memory of one rank, as this rank reaches it. Offsets count from its start, and are checked.
pub struct Window {
    pub(crate) ranks: Arc<Ranks>,
    rank: Rank,
    address: usize,
    size: usize,
    /// Keeps the mapping alive.
    pub(crate) key: RemoteKey,
    mapped: Option<NonNull<u8>>,
    /// The buffers of its puts and gets may be a GPU's. Such a window is never mapped.
    pub(crate) takes_any_memory: bool,
    for_any_memory: OnceLock<Box<Window>>,
}

// SAFETY: the mapping is shared memory, which any thread may use.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Window {
    /// Maps the memory if it is a neighbour's and can be mapped.
    pub(crate) fn open(ranks: &Arc<Ranks>, rank: Rank, offer: &[u8]) -> Result<Self> {
        let mut window = Self::unmapped(ranks, rank, offer)?;
        if ranks.roster.is_neighbour(rank) {
            window.mapped = window.key.map().map_err(|error| Error::at(rank, error))?;
            if window.mapped.is_none() {
                ranks.neighbours_use_transport.store(true, Ordering::Relaxed);
            }
        }
        Ok(window)
    }

    /// # Safety
    /// The offer must be this rank's, of a region at `start` that outlives the window.
    pub(crate) unsafe fn own(ranks: &Arc<Ranks>, offer: &[u8], start: *mut u8) -> Result<Self> {
        Ok(Self { mapped: NonNull::new(start), ..Self::unmapped(ranks, ranks.own, offer)? })
    }

    fn unmapped(ranks: &Arc<Ranks>, rank: Rank, offer: &[u8]) -> Result<Self> {
        let (Offer { address, size, .. }, key) = Offer::read(rank, offer)?;
        let key = ranks.context.unpack_key(key).map_err(|error| Error::at(rank, error))?;
        let (address, size) = (address.get() as usize, size.get() as usize);
        Ok(Self {
            ranks: ranks.clone(),
            rank,
            address,
            size,
            key,
            mapped: None,
            takes_any_memory: false,
            for_any_memory: OnceLock::new(),
        })
    }

    /// The same memory, for puts and gets whose buffers may be a GPU's. Any other window takes them for the host's.
    pub fn for_any_memory(&self) -> &Self {
        self.for_any_memory.get_or_init(|| {
            self.ranks.neighbours_use_transport.store(true, Ordering::Relaxed);
            let (ranks, key, for_any_memory) = (self.ranks.clone(), self.key.clone(), OnceLock::new());
            Box::new(Self { ranks, key, mapped: None, takes_any_memory: true, for_any_memory, ..*self })
        })
    }

    #[inline]
    fn buffer(&self, start: *mut u8, len: usize) -> ucx::Result<Buffer> {
        if self.takes_any_memory {
            self.ranks.context.locate(start, len)
        } else {
            Ok(Buffer::host(start, len))
        }
    }

    /// The rank that owns the memory.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Where the memory starts in its owner's process.
    #[inline]
    pub fn address(&self) -> usize {
        self.address
    }

    /// The size in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where the memory starts in this process, if it is mapped.
    #[inline]
    pub fn mapped(&self) -> Option<NonNull<u8>> {
        self.mapped
    }

    /// The offset of `len` bytes at an address of the owner's process, which must lie in the window.
    #[inline]
    pub fn offset_of(&self, address: usize, len: usize) -> Result<usize> {
        let offset = address.wrapping_sub(self.address);
        if offset > self.size || len > self.size - offset {
            return Err(self.outside(format_args!("{len} bytes at {address:#x}")));
        }
        Ok(offset)
    }

    /// Where `len` bytes at `offset` are in this process, if the window is mapped.
    #[inline(always)]
    pub fn locate(&self, offset: usize, len: usize) -> Result<Option<*mut u8>> {
        if offset.saturating_add(len) > self.size {
            return Err(self.outside(format_args!("{len} bytes at offset {offset}")));
        }
        Ok(self.mapped.map(|start| start.as_ptr().wrapping_add(offset)))
    }

    #[cold]
    fn outside(&self, bytes: fmt::Arguments<'_>) -> Error {
        let Self { rank, address, size, .. } = self;
        Error::Invalid(format!(
            "at rank {rank}, {bytes} do not fit in the segment of {size} bytes at {address:#x}"
        ))
    }

    /// Writes. On return `source` may be reused; a quiet or [`confirm`](Self::confirm) waits for its arrival.
    #[inline]
    pub fn put(&self, offset: usize, source: &[u8]) -> Result<()> {
        // SAFETY: the source is borrowed until the event is complete.
        unsafe { self.start_put(offset, source.as_ptr(), source.len()) }?.wait()
    }

    /// Reads.
    #[inline]
    pub fn get(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: the buffer is borrowed until the event is complete.
        unsafe { self.start_get(offset, into.as_mut_ptr(), into.len()) }?.wait()
    }

    /// Applies an atomic operation to an aligned word, and returns what the word held before. The operand's type
    /// is the word's. It acquires and releases.
    ///
    /// ```
    /// use conduit::{Atomic, Job};
    ///
    /// let job = Job::join()?;
    /// let segment = job.attach(8)?;
    /// let window = segment.at(0)?;
    /// assert_eq!(window.fetch(0, Atomic::Max(2.5))?, 0.0);
    /// assert_eq!(window.fetch(0, Atomic::CompareSwap { expected: 2.5, new: -1.0 })?, 2.5);
    /// # Ok::<(), conduit::Error>(())
    /// ```
    #[inline]
    pub fn fetch<W: Word>(&self, offset: usize, atomic: Atomic<W>) -> Result<W> {
        let mut before = W::default();
        // SAFETY: `before` outlives the event.
        unsafe { self.start_atomic(offset, atomic, &raw mut before) }?.wait()?;
        Ok(before)
    }

    /// Applies an atomic operation to an aligned word. It takes effect as a put arrives.
    #[inline]
    pub fn post<W: Word>(&self, offset: usize, atomic: Atomic<W>) -> Result<()> {
        // SAFETY: there is no local buffer.
        unsafe { self.start_atomic(offset, atomic, std::ptr::null_mut()) }?.wait()
    }

    /// Starts a put. The event completes when the source may be reused.
    ///
    /// # Safety
    /// `source` must stay readable for `len` bytes until the event, or a later quiet, has completed.
    #[inline]
    pub unsafe fn start_put(&self, offset: usize, source: *const u8, len: usize) -> Result<Event> {
        // SAFETY: the caller's promise covers the source, and `start` checks the target.
        unsafe {
            let mapped = |target| copy(source, target, len);
            self.start(offset, len, 1, mapped, |peer| {
                peer.start_put_from(&self.key, offset, self.buffer(source.cast_mut(), len)?)
            })
        }
    }

    /// Starts a get.
    ///
    /// # Safety
    /// `into` must stay writable for `len` bytes, and otherwise unused, until the event or a later quiet
    /// has completed.
    #[inline]
    pub unsafe fn start_get(&self, offset: usize, into: *mut u8, len: usize) -> Result<Event> {
        // SAFETY: the caller's promise covers the buffer, and `start` checks the source.
        unsafe {
            let mapped = |source: *mut u8| copy(source, into, len);
            self.start(offset, len, 1, mapped, |peer| {
                peer.start_get_into(&self.key, offset, self.buffer(into, len)?)
            })
        }
    }

    /// Starts an atomic operation that stores the word's old value in `before`, unless that is null.
    ///
    /// # Safety
    /// `before` must stay writable, and otherwise unused, until the event or a later quiet has completed.
    #[inline]
    pub unsafe fn start_atomic<W: Word>(
        &self,
        offset: usize,
        atomic: Atomic<W>,
        before: *mut W,
    ) -> Result<Event> {
        let width = size_of::<W>();
        // SAFETY: the caller's promise covers `before`, and `start` checks the word.
        unsafe {
            let mapped = |word: *mut u8| match atomic.apply(word.cast()) {
                value if !before.is_null() => before.write_unaligned(value),
                _ => {}
            };
            self.start(offset, width, width, mapped, |peer| {
                peer.start_atomic(&self.key, offset, atomic, before)
            })
        }
    }

    /// An event that completes after `event`, once the puts and atomics started on this window so far have taken
    /// effect. Its [`test_source`](Event::test_source) is that of `event`.
    #[inline]
    pub fn confirm(&self, event: Event) -> Event {
        if self.mapped.is_some() { event } else { event.then_confirm(&self.ranks, Some(self.rank)) }
    }

    /// Leaves a get or an atomic on this window to [`Job::quiet`](crate::Job::quiet). At the limit of
    /// `GASNET_UCX_MAX_OUTSTANDING_MSGS` such operations, it waits for the oldest.
    #[inline]
    pub fn leave(&self, event: Event) -> Result<()> {
        if event.is_complete() { Ok(()) } else { self.ranks.implicit.add(&self.ranks, event) }
    }

    /// Like [`leave`](Self::leave), for a put of `len` bytes. It counts until it has arrived, and puts that
    /// travel together count as one.
    #[inline]
    pub fn leave_put(&self, event: Event, len: usize) -> Result<()> {
        match (self.mapped, event.is_complete()) {
            (Some(_), _) => Ok(()),
            (None, true) => self.ranks.implicit.add_copied_put(&self.ranks, self.rank, len),
            (None, false) => self.leave(self.confirm(event)),
        }
    }

    /// Calls `mapped` with a checked address if there is one, and otherwise `remote`, which checks itself.
    #[inline]
    fn start(
        &self,
        offset: usize,
        len: usize,
        alignment: usize,
        mapped: impl FnOnce(*mut u8),
        remote: impl FnOnce(&Endpoint) -> ucx::Result<Request>,
    ) -> Result<Event> {
        match self.locate(offset, len)? {
            Some(address) if address.addr().is_multiple_of(alignment) => mapped(address),
            Some(_) => {
                let rank = self.rank;
                let text =
                    format!("at rank {rank}, the word at offset {offset} is not aligned to its {len} bytes");
                return Err(Error::Invalid(text));
            }
            None => return Event::new(self.rank, remote(self.ranks.endpoint(self.rank)?)),
        }
        Ok(Event::COMPLETE)
    }
}

impl fmt::Debug for Window {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Window({} bytes at {:#x} of rank {})", self.size, self.address, self.rank)
    }
}
