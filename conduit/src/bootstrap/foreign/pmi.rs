//! The wire protocol of PMI-1, which MPICH's Hydra speaks, and so does Slurm with `--mpi=pmi2`.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::FileType;

use super::{Introducer, mpi, variable};
use crate::Rank;
use crate::bootstrap::line::await_any;

/// Twice this many characters fit in a value under every launcher.
const BYTES_PER_VALUE: usize = 100;
/// Ends the last value of a broadcast.
const END: char = '.';
const LONGEST_REPLY: u64 = 4096;

pub struct Session {
    socket: File,
    rank: Rank,
    size: u32,
    /// The name of the job's store of keys and values.
    store: String,
}

/// The value of `name` in a line of `name=value` words.
fn field<'a>(reply: &'a str, name: &str) -> Option<&'a str> {
    reply.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

fn number(name: &str, text: Option<&str>) -> Result<u32, String> {
    let text = text.unwrap_or_default();
    text.parse().map_err(|_| format!("the launcher's {name} is {text:?}: expected a number"))
}

/// A copy, since MPI may want the original.
fn inherited_socket(text: &str) -> Option<OwnedFd> {
    let descriptor: RawFd = text.parse().ok().filter(|&descriptor| descriptor >= 0)?;
    // SAFETY: if the descriptor is not open, `fstat` merely fails.
    let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::fs::fstat(borrowed).ok().filter(|stat| FileType::from_raw_mode(stat.st_mode).is_socket())?;
    if !mpi::is_linked() {
        // A program that this one starts is no rank.
        rustix::io::fcntl_setfd(borrowed, rustix::io::FdFlags::CLOEXEC).ok()?;
    }
    borrowed.try_clone_to_owned().ok()
}

/// Slurm takes one `init` from each task, and never answers another. So MPI, which may start later, gets a socket on
/// which its `init` is answered here, and all else is passed on.
fn stand_in_for_slurm(launcher: &File, descriptor: RawFd, welcome: String) -> std::io::Result<()> {
    let (launcher, (ours, theirs)) = (launcher.try_clone()?, UnixStream::pair()?);
    // SAFETY: the descriptor is the launcher's, and nothing uses it before MPI starts.
    if unsafe { libc::dup2(theirs.as_raw_fd(), descriptor) } < 0 {
        return Err(std::io::Error::last_os_error());
    }
    let relay = move || -> std::io::Result<()> {
        let (mpi, mut buffer) = (File::from(OwnedFd::from(ours)), [0; 4096]);
        let len = (&mpi).read(&mut buffer)?;
        // For another version, hanging up makes MPI fail rather than wait.
        if field(&String::from_utf8_lossy(&buffer[..len]), "pmi_version") != Some("1") {
            return Ok(());
        }
        (&mpi).write_all(welcome.as_bytes())?;
        loop {
            let ready = await_any([&mpi, &launcher].map(|end| PollFd::new(end, PollFlags::IN)).into(), None);
            let (mut from, mut to) = match ready[..] {
                [true, _] => (&mpi, &launcher),
                [_, true] => (&launcher, &mpi),
                _ => continue,
            };
            match from.read(&mut buffer)? {
                0 => return Ok(()),
                len => to.write_all(&buffer[..len])?,
            }
        }
    };
    // MPI reports a failure, when it finds its socket closed.
    ucx::internal::spawn_service_thread("culvert-control", || _ = relay())
        .map(drop)
        .map_err(std::io::Error::other)
}

impl Session {
    pub fn open() -> Result<Self, String> {
        let mut session = match (variable("PMI_FD"), variable("PMI_PORT")) {
            (Some(descriptor), _) => Self::inherit(&descriptor)?,
            (None, Some(port)) => Self::call(&port)?,
            (None, None) => {
                return Err(
                    "GASNET_UCX_SPAWNER asks for PMI, but no launcher has set PMI_FD; start the program \
                            with srun --mpi=pmi2 or mpiexec, or unset the variable"
                        .into(),
                );
            }
        };
        if !mpi::is_running() {
            let welcome = session.ask("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
            let is_slurm = variable("SLURM_STEP_ID").is_some() && variable("HYDI_CONTROL_FD").is_none();
            let descriptor = variable("PMI_FD").and_then(|text| text.parse().ok());
            if let Some(descriptor) = descriptor.filter(|_| is_slurm && mpi::is_linked()) {
                stand_in_for_slurm(&session.socket, descriptor, welcome)
                    .map_err(|cause| format!("cannot keep PMI_FD for MPI: {cause}"))?;
            }
        }
        session.store =
            field(&session.ask("get_my_kvsname", "my_kvsname")?, "kvsname").unwrap_or_default().into();
        Ok(session)
    }

    fn inherit(descriptor: &str) -> Result<Self, String> {
        let socket = inherited_socket(descriptor).ok_or_else(|| {
            format!(
                "PMI_FD={descriptor} does not lead to a launcher; a wrapper must pass on that descriptor; set \
                 GASNET_UCX_SPAWNER=none to run as a job of one"
            )
        })?;
        let [rank, size] = ["PMI_RANK", "PMI_SIZE"].map(|name| number(name, variable(name).as_deref()));
        Ok(Self { socket: socket.into(), rank: rank?, size: size?, store: String::new() })
    }

    /// For `mpiexec -pmi-port`.
    fn call(port: &str) -> Result<Self, String> {
        let socket = TcpStream::connect(port)
            .map_err(|cause| format!("cannot reach the launcher at PMI_PORT={port}: {cause}"))?;
        Self::identify(socket.into())
    }

    /// All the kinds of answer that a session reads.
    #[cfg(any(test, fuzzing))]
    pub fn converse(socket: OwnedFd) -> Result<Vec<u8>, String> {
        Self::identify(socket)?.broadcast(&[1])
    }

    fn identify(socket: OwnedFd) -> Result<Self, String> {
        let mut session = Self { socket: socket.into(), rank: 0, size: 0, store: String::new() };
        session.ask(&format!("initack pmiid={}", variable("PMI_ID").unwrap_or_default()), "initack")?;
        let settings = [session.reply("set")?, session.reply("set")?, session.reply("set")?].join(" ");
        session.rank = number("rank", field(&settings, "rank"))?;
        session.size = number("size", field(&settings, "size"))?;
        Ok(session)
    }

    fn ask(&mut self, command: &str, answer: &str) -> Result<String, String> {
        let line = format!("cmd={command}\n");
        let sent = rustix::net::send(&self.socket, line.as_bytes(), rustix::net::SendFlags::NOSIGNAL);
        sent.map_err(std::io::Error::from)
            .and_then(|len| self.socket.write_all(&line.as_bytes()[len..]))
            .map_err(|cause| format!("cannot write to the launcher's PMI socket: {cause}"))?;
        self.reply(answer)
    }

    /// Reads no further than the end of the line.
    fn reply(&mut self, answer: &str) -> Result<String, String> {
        let (mut line, mut byte) = (String::new(), [0]);
        while !line.ends_with('\n') && (line.len() as u64) < LONGEST_REPLY {
            let read = self.socket.read_exact(&mut byte);
            read.map_err(|cause| format!("the launcher has not answered with PMI's {answer}: {cause}"))?;
            line.push(byte[0].into());
        }
        match (field(&line, "cmd"), field(&line, "rc")) {
            (Some(command), None | Some("0")) if command == answer => Ok(line),
            _ => Err(format!("the launcher answered {:?} where PMI's {answer} was due", line.trim_end())),
        }
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}

impl Introducer for Session {
    fn place(&self) -> (Rank, u32) {
        (self.rank, self.size)
    }

    fn broadcast(&mut self, bytes: &[u8]) -> Result<Vec<u8>, String> {
        let store = self.store.clone();
        let entry = |index: usize| format!("kvsname={store} key=culvert-{index}");
        for (index, chunk) in bytes.chunks(BYTES_PER_VALUE).enumerate() {
            let mut value = String::from_iter(chunk.iter().map(|byte| format!("{byte:02x}")));
            value.extend(((index + 1) * BYTES_PER_VALUE >= bytes.len()).then_some(END));
            self.ask(&format!("put {} value={value}", entry(index)), "put_result")?;
        }
        self.ask("barrier_in", "barrier_out")?;
        let (mut text, mut index) = (String::new(), 0);
        while !text.ends_with(END) {
            text += field(&self.ask(&format!("get {}", entry(index)), "get_result")?, "value").unwrap_or(".");
            index += 1;
        }
        from_hex(text.trim_end_matches(END)).ok_or_else(|| "the launcher has damaged a PMI value".into())
    }

    fn leave(&mut self) {
        // Once MPI has used the socket, this is for it to say.
        if !mpi::was_initialized() {
            _ = self.ask("finalize", "finalize_ack");
        }
    }
}
