//! Puts, gets and their answers in frames, where one end of them is in a GPU's memory.

use std::sync::Arc;

use super::{Awaited, Io, Lane, Reply, target_of};
use crate::error::{Error, Result};
use crate::gpu::{Download, Gpu, Upload};
use crate::logging::emit;
use crate::memory::{Access, Action, MemoryKind, RawBytes, RegionId, Regions, Span, Usage};
use crate::protocol::frame::{self, Head, Target};
use crate::protocol::ports::Wire;
use crate::protocol::requests::RequestId;
use crate::transport::Sent;

/// A put or a get, as its origin sends it.
pub struct StagedAccess {
    access: Access,
    /// The buffer, if it is a GPU's.
    local: Option<Span>,
    target_is_on_gpu: bool,
    /// The transport's key, until it is known that the transport cannot reach the buffer.
    offload: Option<Arc<[u8]>>,
    download: Option<Download>,
}

impl StagedAccess {
    pub fn new(access: Access, local: Option<Span>, target: MemoryKind, offload: Option<Arc<[u8]>>) -> Self {
        Self { access, local, target_is_on_gpu: target != MemoryKind::Host, offload, download: None }
    }
}

/// What is still to come of a get into a GPU's memory.
pub struct StagedGet {
    access: Access,
    /// The rest is dropped after an error.
    upload: Result<Upload>,
}

/// A put into a GPU's region, of which more fragments are to come.
pub struct StagedPut {
    region: RegionId,
    end: u64,
    upload: Upload,
}

/// What is left of the answer to a get from a GPU's region.
pub struct StagedReply {
    region: RegionId,
    left: usize,
    download: Download,
}

impl Reply {
    /// What answers a get that the CPU cannot read for.
    #[cold]
    pub(super) fn staged(regions: &Regions<'_>, region: RegionId, offset: u64, len: usize) -> Self {
        let Some(Span { start, gpu: Some(gpu), .. }) = regions.span(region, offset, len, Usage::Read) else {
            return Self::Bare(frame::REFUSED);
        };
        // SAFETY: each peek is made while the region is held in the table, and a region that leaves the table
        // lets its device settle.
        let download = unsafe { Download::new(gpu, start, len) };
        Self::Staged(Box::new(StagedReply { region, left: len, download }))
    }
}

impl StagedReply {
    /// Returns whether all has gone, or `None` if the rest is refused.
    #[cold]
    pub(super) fn send(&mut self, io: &mut Io<'_>, wire: Wire, max_payload: usize) -> Option<bool> {
        loop {
            let regions = io.registrar.registry.table.read();
            regions.span(self.region, 0, 0, Usage::Read)?;
            let piece = RawBytes::from(self.download.peek().inspect_err(refuse).ok()?).front(max_payload);
            let len = piece.len();
            if !io.ports.send(wire, &[Head(frame::DATA, ()).raw(), piece]) {
                return Some(false);
            }
            self.download.skip(len);
            self.left -= len;
            if self.left == 0 {
                return Some(true);
            }
        }
    }
}

fn refuse(error: &Error) {
    emit!(Error, "refusing a peer's access: {error}");
}

impl Lane {
    /// Returns whether the lane is done with it.
    #[cold]
    pub(super) fn send_staged(
        &mut self,
        io: &mut Io<'_>,
        wire: Wire,
        item: &mut StagedAccess,
        request: RequestId,
    ) -> bool {
        if let (Some(key), Some(local)) = (&item.offload, item.local) {
            if let Some(sent) = io.ports.post_from_gpu(wire, item.access, local, key) {
                self.posted.0.extend((sent == Sent::Accepted).then_some(Awaited::Posted(request)));
                return sent == Sent::Accepted;
            }
            item.offload = None;
        }
        let gpu = item.local.and_then(|local| local.gpu);
        if matches!(item.access.action, Action::Get) {
            let (access, upload) =
                (item.access, Ok(Upload::new(gpu.expect("another get is not staged here"))));
            let get = frame::Get { target: target_of(&access), len: (access.len as u64).into() };
            let answer = Awaited::Staged(Box::new(StagedGet { access, upload }), request);
            return self.ask(io.ports, wire, &[Head(frame::GET, get).raw()], answer);
        }
        match self.send_staged_put(io, wire, item, gpu) {
            Ok(false) => return false,
            Ok(true) => io.requests.finish_part(request),
            Err(error) => io.requests.fail_part(request, &error),
        }
        true
    }

    fn send_staged_put(
        &mut self,
        io: &mut Io<'_>,
        wire: Wire,
        item: &mut StagedAccess,
        gpu: Option<&'static Gpu>,
    ) -> Result<bool> {
        let StagedAccess { access, download, .. } = item;
        if let (Some(gpu), None) = (gpu, &download) {
            // SAFETY: the source is valid until the request finishes, and this is dropped by then.
            *download = Some(unsafe { Download::new(gpu, access.local, access.len) });
        }
        while access.len > 0 {
            let rest = match download {
                Some(download) => download.peek()?.into(),
                // SAFETY: the source is valid until the request finishes, which is after this.
                None => unsafe { RawBytes::new(access.local, access.len) },
            };
            let payload = rest.front(self.max_payload);
            let kind = match (item.target_is_on_gpu, payload.len() == access.len) {
                (false, _) => frame::PUT,
                (true, false) => frame::STAGE,
                (true, true) => frame::STAGE_LAST,
            };
            let len = payload.len();
            if !self.write(io.ports, wire, &[Head(kind, target_of(access)).raw(), payload]) {
                return Ok(false);
            }
            download.iter_mut().for_each(|download| download.skip(len));
            access.take_front(len);
        }
        Ok(true)
    }

    /// Takes a fragment of a put into a GPU's region. Returns whether the peer may write there.
    #[cold]
    pub fn stage(
        &mut self,
        regions: &Regions<'_>,
        target: Target,
        bytes: RawBytes<'_>,
        is_last: bool,
    ) -> bool {
        let (region, offset) = (target.region, target.offset.get());
        // What a put has left behind that its origin gave up is dropped.
        let earlier = self.staged_put.take().filter(|put| (put.region, put.end) == (region, offset));
        let Some(Span { start, gpu: Some(gpu), .. }) =
            regions.span(region, offset, bytes.len(), Usage::Write)
        else {
            return false;
        };
        let mut put =
            earlier.unwrap_or_else(|| Box::new(StagedPut { region, end: offset, upload: Upload::new(gpu) }));
        put.end += bytes.len() as u64;
        // SAFETY: all its targets lie in the region, which `regions` holds in the table. A region that leaves the
        // table lets its device settle.
        let written = unsafe {
            match put.upload.write(bytes.as_ptr(), start, bytes.len()) {
                Ok(()) if is_last => put.upload.finish(),
                written => written.map(|()| self.staged_put = Some(put)),
            }
        };
        written.inspect_err(refuse).is_ok()
    }

    /// Takes the next bytes of a get into a GPU's memory. False if they answer no such get.
    #[cold]
    pub fn take_staged_data(&mut self, requests: &mut super::Requests, bytes: RawBytes<'_>) -> bool {
        let Some(Awaited::Staged(get, _)) = self.awaited.0.front_mut() else { return false };
        if bytes.len() > get.access.len {
            return false;
        }
        let target = get.access.take_front(bytes.len()).local;
        // SAFETY: the get's buffer is valid until its request finishes, and the length was checked.
        let write = |upload: &mut Upload| unsafe { upload.write(bytes.as_ptr(), target, bytes.len()) };
        if let Ok(Err(error)) = get.upload.as_mut().map(write) {
            get.upload = Err(error);
        }
        if get.access.len == 0 {
            let upload = std::mem::replace(&mut get.upload, Err(Error::Cancelled));
            // SAFETY: as above.
            let outcome = upload.and_then(|upload| unsafe { upload.finish() });
            self.awaited.end_oldest(requests, outcome.as_ref().err());
        }
        true
    }
}
