//! An agent's way to notice that the launcher's host is cut off.
//!
//! The connection belongs to sshd, which would go on for a quarter of an hour. The launcher's own silence proves
//! nothing, since it may be stopped. But the kernel's table of sockets shows whether its host answers.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use super::frame::BEAT;

pub struct Health {
    /// This host's end and the other.
    ends: Option<[SocketAddr; 2]>,
    limit: Option<Duration>,
    known_well: Instant,
    looked: Instant,
}

fn ends_of(connection: &str) -> Option<[SocketAddr; 2]> {
    let [client, client_port, server, server_port] = Vec::from_iter(connection.split(' ')).try_into().ok()?;
    let end = |address: &str, port: &str| {
        Some(SocketAddr::new(
            address.split('%').next()?.parse::<IpAddr>().ok()?.to_canonical(),
            port.parse().ok()?,
        ))
    };
    Some([end(server, server_port)?, end(client, client_port)?])
}

/// The table has an address as words in the host's byte order.
fn read_end(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |start: usize| Some(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let address =
        <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(address.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

/// Whether the table shows retransmissions or probes of that connection that have had no answer.
fn is_unanswered(table: &str, ends: [SocketAddr; 2]) -> bool {
    table.lines().any(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [_, local, remote, _, _, _, retransmissions, _, probes, ..] => {
            [local, remote].map(read_end) == ends.map(Some)
                && [retransmissions, probes].iter().any(|count| !count.trim_start_matches('0').is_empty())
        }
        _ => false,
    })
}

impl Health {
    pub fn new() -> Self {
        let (ends, now) =
            (std::env::var("SSH_CONNECTION").ok().and_then(|text| ends_of(&text)), Instant::now());
        Self { ends, limit: None, known_well: now, looked: now }
    }

    pub fn allow_silence(&mut self, limit: Option<Duration>) {
        self.limit = limit;
    }

    pub fn heard_launcher(&mut self) {
        self.known_well = Instant::now();
    }

    /// Call this at least at each beat. The table is slow to read, but a launcher that runs answers every beat.
    pub fn is_cut_off(&mut self) -> bool {
        let Some((ends, limit)) = self.ends.zip(self.limit) else { return false };
        if self.known_well.elapsed() < 2 * BEAT || self.looked.elapsed() < BEAT / 2 {
            return false;
        }
        self.looked = Instant::now();
        let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(std::fs::read_to_string);
        if !tables.any(|table| is_unanswered(&table, ends)) {
            self.known_well = self.looked;
        }
        self.known_well.elapsed() >= limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_endian = "little")]
    fn only_the_logins_own_connection_counts() {
        let ends = ends_of("192.0.2.254 40000 192.0.2.1 22").unwrap();
        let line = |prefix: &str, port: &str, counts: &str| {
            format!(
                "  1: {prefix}010200C0:0016 {prefix}FE0200C0:{port} 01 00000024:00000000 01:00000015 {counts} 77 2"
            )
        };
        for prefix in ["", "0000000000000000FFFF0000"] {
            assert!(is_unanswered(&line(prefix, "9C40", "0000000A 1000 0"), ends));
            assert!(is_unanswered(&line(prefix, "9C40", "00000000 1000 3"), ends));
            assert!(!is_unanswered(&line(prefix, "9C40", "00000000 1000 0"), ends));
            assert!(!is_unanswered(&line(prefix, "9C41", "0000000A 1000 0"), ends));
        }
    }
}
