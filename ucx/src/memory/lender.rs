//! Lending a region's file to processes on this host, so that they can map it.
//!
//! The borrower sends one datagram with the region's pass and one end of a socket pair. The file comes
//! back through the pair; a refusal, or the owner's death, closes it. The owner keeps no state for anyone.

use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::key::ContextId;
use super::table::{Pass, RegionId, RegionTable};
use crate::error::{Attempting, Error, Result, describe};
use crate::logging::emit;
use crate::record::{Reader, Writer};
use crate::sys::fork::{Birthplace, withhold};
use crate::sys::standard_streams;
use crate::sys::{descriptors, thread};

const REGION: u8 = 1;
const PASS: u8 = 2;

fn socket_name(owner: ContextId) -> std::io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("culvert-regions-{owner}"))
}

/// A thread that sleeps until a neighbour asks for a file.
pub struct Lender {
    socket: Arc<UnixDatagram>,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
    birthplace: Birthplace,
}

impl Lender {
    pub fn start(owner: ContextId, table: Arc<RegionTable>) -> Result<Self> {
        let socket = socket_name(owner).and_then(|name| UnixDatagram::bind_addr(&name)).map(withhold);
        let socket = Arc::new(socket.attempting("open the socket that shares memory with neighbours")?);
        let stopping = Arc::new(AtomicBool::new(false));
        let thread = thread::spawn("ucx-regions", {
            let (socket, stopping) = (socket.clone(), stopping.clone());
            move || {
                while !stopping.load(Ordering::Acquire) {
                    if let Err(error) = serve(&socket, &table) {
                        emit!(Debug, "did not lend a region: {error}");
                    }
                }
            }
        })?;
        Ok(Self { socket, stopping, thread: Some(thread), birthplace: Birthplace::here() })
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        let thread = self.thread.take();
        if !self.birthplace.is_here() {
            return std::mem::forget(thread);
        }
        self.stopping.store(true, Ordering::Release);
        if self.socket.shutdown(std::net::Shutdown::Read).is_ok() {
            thread.map(JoinHandle::join);
        }
    }
}

fn serve(socket: &UnixDatagram, table: &RegionTable) -> Result<()> {
    let mut request = [0; 256];
    let (len, attached) = descriptors::receive(socket, &mut request).attempting("receive a request")?;
    let Some(answer) = attached.first() else { return Ok(()) };
    let request = Reader::new("request", &request[..len])?;
    let file = table.read().file(request.required(REGION)?, request.required(PASS)?).ok_or(Error::Refused)?;
    // The borrower chose this socket, and must not be able to stall the thread with a full one.
    rustix::io::ioctl_fionbio(answer, true)
        .and_then(|()| descriptors::send_patiently(answer, &[0], &[file.as_fd()]))
        .attempting("send the file")
}

/// Asks `owner` for the file behind one of its regions.
pub fn borrow(owner: ContextId, region: RegionId, pass: Pass) -> Result<OwnedFd> {
    let action = "ask a neighbour for its memory";
    let gone = |cause: &str| Error::PeerFailed(format!("the owner of the region {cause}"));
    let socket = UnixDatagram::unbound().attempting(action)?;
    standard_streams::reserve();
    let (answer, theirs) = UnixStream::pair().attempting(action)?;
    socket
        .connect_addr(&socket_name(owner).attempting(action)?)
        .map_err(|cause| gone(&format!("cannot be reached: {}", describe(cause))))?;
    let request = Writer::new().field(REGION, region.as_bytes()).field(PASS, &pass).finish();
    match descriptors::send_patiently(&socket, &request, &[theirs.as_fd()]) {
        Err(Errno::CONNREFUSED | Errno::PIPE) => return Err(gone("has gone")),
        sent => sent.attempting(action)?,
    }
    drop(theirs);
    let (_, mut attached) = descriptors::receive(&answer, &mut [0]).attempting(action)?;
    attached.pop().ok_or_else(|| gone("has dropped it, has gone, or is out of file descriptors"))
}
