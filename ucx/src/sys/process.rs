//! Other processes of this host: who they are, and reaching their memory.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::Pid;

/// Whether the other end of a socket still has it open, even if unread bytes hide that from a read.
pub fn is_connected(socket: &OwnedFd) -> bool {
    // A signal interrupts even a poll that does not wait.
    retry_on_intr(|| poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default()))) == Ok(0)
}

/// The process at the other end of a Unix socket, unless it is in a PID namespace that this one cannot see.
pub fn at_other_end(socket: &OwnedFd) -> Option<Pid> {
    Pid::from_raw(credentials(socket)?.pid)
}

/// Whether that process is this user's.
pub fn is_same_user(socket: &OwnedFd) -> bool {
    credentials(socket).is_some_and(|peer| peer.uid == rustix::process::geteuid().as_raw())
}

fn credentials(socket: &OwnedFd) -> Option<libc::ucred> {
    let (mut peer, mut len) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as u32);
    // SAFETY: `peer` has `len` bytes. rustix's wrapper would not do, since its id cannot be zero.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    (status == 0).then_some(peer)
}

/// Copies `len` bytes at `address` in another process.
///
/// # Safety
/// `into` must be writable for `len` bytes.
pub unsafe fn read(process: Pid, address: usize, into: *mut u8, len: usize) -> io::Result<()> {
    let mut done = 0;
    // One call moves at most 2 GiB, and stops short of a bad page.
    while done < len {
        let rest =
            |start: *mut u8| libc::iovec { iov_base: start.wrapping_add(done).cast(), iov_len: len - done };
        let (local, remote) = (rest(into), rest(std::ptr::without_provenance_mut(address)));
        // SAFETY: the caller's promise covers the local range, and the kernel checks the remote one.
        match unsafe { libc::process_vm_readv(process.as_raw_pid(), &local, 1, &remote, 1, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => done += count as usize,
        }
    }
    Ok(())
}

/// Copies `len` bytes to `address` in another process, and then has the kernel clear the byte at `flag` there. So that
/// process learns of the end even if this one is stopped on its way back.
///
/// # Safety
/// `source` must be readable for `len` bytes, and the other process must have asked for both writes.
pub unsafe fn write(
    process: Pid,
    address: usize,
    source: *const u8,
    len: usize,
    flag: usize,
) -> io::Result<()> {
    let (mut done, zero) = (0, 0u8);
    while done <= len {
        let rest = |start: *const u8, last: *const u8| {
            [(start.wrapping_add(done), len - done), (last, 1)]
                .map(|(start, iov_len)| libc::iovec { iov_base: start.cast_mut().cast(), iov_len })
        };
        let local = rest(source, &zero);
        let remote = rest(std::ptr::without_provenance(address), std::ptr::without_provenance(flag));
        // SAFETY: the caller's promise covers the local range, and the kernel checks the remote one.
        match unsafe {
            libc::process_vm_writev(process.as_raw_pid(), local.as_ptr(), 2, remote.as_ptr(), 2, 0)
        } {
            ..0 => return Err(io::Error::last_os_error()),
            0 => return Err(io::ErrorKind::WriteZero.into()),
            count => done += count as usize,
        }
    }
    Ok(())
}

#[test]
fn signals_do_not_make_a_peer_look_gone() {
    extern "C" fn ignore(_: libc::c_int) {}
    let (near, _far) = std::os::unix::net::UnixStream::pair().unwrap();
    let (near, is_over) = (OwnedFd::from(near), std::sync::atomic::AtomicBool::new(false));
    // SAFETY: the handler does nothing, and no other test uses this signal.
    let looker = unsafe {
        libc::signal(libc::SIGURG, ignore as *const () as libc::sighandler_t);
        libc::pthread_self()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: that thread outlives the scope.
            (0..20_000).for_each(|_| _ = unsafe { libc::pthread_kill(looker, libc::SIGURG) });
            is_over.store(true, std::sync::atomic::Ordering::Relaxed);
        });
        while !is_over.load(std::sync::atomic::Ordering::Relaxed) {
            assert!(is_connected(&near));
        }
    });
}
