//! Socket addresses, between C's form and Rust's.

use std::net::SocketAddr;

use rustix::net::{SocketAddrAny, addr::SocketAddrStorage};

use crate::status::Result;

/// `ucs_sock_addr_t`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SocketAddress {
    start: *const libc::sockaddr,
    len: libc::socklen_t,
}

impl SocketAddress {
    /// The family decides how much is read, since clients often give the length of some other structure.
    pub fn parse(self) -> Result<SocketAddr> {
        // SAFETY: the caller's promise.
        let family = (!self.start.is_null())
            .then(|| unsafe { self.start.cast::<libc::sa_family_t>().read_unaligned() });
        let len = match family.map(i32::from) {
            Some(libc::AF_INET) => size_of::<libc::sockaddr_in>(),
            Some(libc::AF_INET6) => size_of::<libc::sockaddr_in6>(),
            _ => return Err(invalid!("a socket address must be of the family AF_INET or AF_INET6")),
        };
        // SAFETY: an address of that family is that long.
        let address = unsafe { SocketAddrAny::read(self.start.cast::<SocketAddrStorage>(), len as _) };
        Ok(address.try_into().expect("the family was checked"))
    }
}

pub fn store(address: SocketAddr) -> libc::sockaddr_storage {
    let address = SocketAddrAny::from(address);
    // SAFETY: zeros are a valid storage, which has room for any address.
    unsafe {
        let mut storage: libc::sockaddr_storage = std::mem::zeroed();
        (&raw mut storage)
            .cast::<u8>()
            .copy_from_nonoverlapping(address.as_ptr().cast(), address.addr_len() as usize);
        storage
    }
}
