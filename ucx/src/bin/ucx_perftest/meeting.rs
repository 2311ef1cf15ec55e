//! How a client and its server find and recognise each other.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::time::Duration;

use rustix::net::sockopt;

use crate::failure::Result;
use crate::options::Options;
use crate::report::print;

/// The number goes up when the two sides of different builds would misunderstand each other.
const GREETING: &[u8] = b"culvert perftest 001\n";
const PATIENCE: Duration = Duration::from_secs(10);

/// Waits for one client.
pub fn answer(options: &Options) -> Result<TcpStream> {
    let any = if options.ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    let address = SocketAddr::new(options.listen.unwrap_or(any), options.port);
    let refused = |cause: io::Error| match cause.kind() {
        io::ErrorKind::AddrInUse => {
            format!("cannot listen on {address}: {cause}; choose another port with -p")
        }
        _ => format!("cannot listen on {address}: {cause}"),
    };
    let listener = TcpListener::bind(address).map_err(refused)?;
    if options.port == 0 {
        print(format_args!("Listening on {}", listener.local_addr().map_err(refused)?))?;
    }
    print("Waiting for connection...")?;
    let (socket, client) = listener.accept().map_err(refused)?;
    print(format_args!("Accepted connection from {client}"))?;
    greet(socket, client)
}

pub fn call(host: &str, options: &Options) -> Result<TcpStream> {
    let addresses =
        (host, options.port).to_socket_addrs().map_err(|cause| format!("cannot find {host}: {cause}"))?;
    let mut problem = format!("{host} has no IPv6 address");
    for address in addresses.filter(|address| address.is_ipv6() || !options.ipv6) {
        match TcpStream::connect_timeout(&address, PATIENCE) {
            Ok(socket) => return greet(socket, address),
            Err(cause) => problem = format!("cannot connect to {address}: {cause}; start the server first"),
        }
    }
    Err(problem.into())
}

fn greet(mut socket: TcpStream, other: SocketAddr) -> Result<TcpStream> {
    let mut theirs = [0; GREETING.len()];
    let mut exchange = || {
        socket.set_nodelay(true)?;
        notice_silence(&socket)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.write_all(GREETING)?;
        socket.read_exact(&mut theirs)?;
        socket.set_read_timeout(None)
    };
    let problem = match exchange() {
        Ok(()) if theirs == GREETING => return Ok(socket),
        Ok(()) => "its greeting differs".into(),
        Err(cause) => format!("it sent no greeting ({cause})"),
    };
    Err(format!("{other} is not this version of Culvert's ucx_perftest: {problem}").into())
}

/// A host that vanishes closes no connection.
fn notice_silence(socket: &TcpStream) -> rustix::io::Result<()> {
    sockopt::set_socket_keepalive(socket, true)?;
    sockopt::set_tcp_keepidle(socket, PATIENCE)?;
    sockopt::set_tcp_keepintvl(socket, PATIENCE)?;
    sockopt::set_tcp_keepcnt(socket, 3)
}
