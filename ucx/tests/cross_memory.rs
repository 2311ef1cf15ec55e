//! Cross-memory attach between real processes. Each test runs itself again as the receiver.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use ucx::{Config, Context, Endpoint, Error, Worker};

const AS_RECEIVER: &str = "CROSS_MEMORY_TEST_RECEIVER";
const SECONDS_ALLOWED: u32 = 60;
const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
const KILL: u32 = libc::SECCOMP_RET_KILL_PROCESS;
const LENS: [usize; 6] = [1, 5000, 1 << 20, 70_001, 3 << 20, 9];

/// One process, with a socket to the other.
struct Party {
    worker: Worker,
    socket: UnixStream,
}

impl Party {
    fn new(transports: &str, socket: UnixStream) -> Self {
        // SAFETY: the alarm ends this process if the test hangs.
        unsafe { libc::alarm(SECONDS_ALLOWED) };
        let mut config = Config::default();
        let always_read = [("UCX_RNDV_THRESH", "0"), ("UCX_RNDV_SCHEME", "get_zcopy")];
        for (name, value) in
            [("UCX_TLS", transports), ("UCX_SINGLE_HOST", "y")].into_iter().chain(always_read)
        {
            config.set(name, value).unwrap();
        }
        Self { worker: Context::new(config).unwrap().worker().unwrap(), socket }
    }

    fn tell(&self, bytes: &[u8]) {
        (&self.socket).write_all(&[&bytes.len().to_ne_bytes(), bytes].concat()).unwrap();
    }

    fn hear(&self) -> Vec<u8> {
        let mut len = [0; size_of::<usize>()];
        (&self.socket).read_exact(&mut len).unwrap();
        let mut bytes = vec![0; usize::from_ne_bytes(len)];
        (&self.socket).read_exact(&mut bytes).unwrap();
        bytes
    }
}

/// Gives how the receiver ended. The sender is given the receiver's address.
fn run(
    test: &str,
    transports: &str,
    send: impl FnOnce(&Party, &[u8]),
    receive: impl FnOnce(&Party),
) -> ExitStatus {
    if std::env::var_os(AS_RECEIVER).is_some() {
        let receiver = Party::new(transports, std::io::stdin().as_fd().try_clone_to_owned().unwrap().into());
        receiver.tell(receiver.worker.address());
        receive(&receiver);
        drop(receiver);
        std::process::exit(0);
    }
    // SAFETY: it takes no pointer. Without it, Yama would not let a child read its parent.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut receiver = Command::new(std::env::current_exe().unwrap())
        .args([test, "--exact", "--nocapture"])
        .env(AS_RECEIVER, "y")
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let sender = Party::new(transports, ours);
    send(&sender, &sender.hear());
    receiver.wait().unwrap()
}

/// Has the kernel answer every such system call of this process with `verdict`.
fn intercept(call: libc::c_long, verdict: u32) {
    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, verdict),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let (mode, all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the only pointer is to the filter, which the kernel copies.
    unsafe {
        // Being killed is expected, and needs no core file.
        assert_eq!(libc::prctl(libc::PR_SET_DUMPABLE, 0usize), 0);
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, all_threads, &raw const filter), 0);
    }
}

fn message(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// Moves all messages, with each verdict in force from the message with its index on. Gives how many sends
/// succeeded, and the signal that ended the receiver.
fn transfer(test: &str, transports: &str, verdicts: &[(usize, u32)]) -> (usize, Option<i32>) {
    let mut sent = 0;
    let send = |sender: &Party, address: &[u8]| {
        let endpoint = sender.worker.connect(address).unwrap();
        sent =
            LENS.into_iter().take_while(|&len| endpoint.send_tagged(1, &message(len)).wait().is_ok()).count();
    };
    let status = run(test, transports, send, |receiver| {
        for (index, len) in LENS.into_iter().enumerate() {
            verdicts
                .iter()
                .filter(|&&(from, _)| from == index)
                .for_each(|&(_, verdict)| intercept(libc::SYS_process_vm_readv, verdict));
            let mut buffer = vec![0; len];
            assert_eq!(receiver.worker.receive_tagged(1, u64::MAX, &mut buffer).wait().unwrap().len, len);
            assert!(buffer == message(len));
        }
    });
    assert!(status.code().is_none_or(|code| code == 0), "{status}");
    (sent, status.signal())
}

/// A read that had failed would not be tried again, so the first three were real.
#[test]
fn a_rendezvous_reads_the_senders_memory() {
    assert_eq!(
        transfer("a_rendezvous_reads_the_senders_memory", "shm", &[(3, KILL)]),
        (3, Some(libc::SIGSYS))
    );
}

#[test]
fn a_refusal_from_the_start_is_met_by_copying_and_is_remembered() {
    let test = "a_refusal_from_the_start_is_met_by_copying_and_is_remembered";
    assert_eq!(transfer(test, "shm", &[(0, REFUSE), (1, KILL)]), (LENS.len(), None));
}

#[test]
fn a_refusal_in_mid_run_loses_nothing() {
    assert_eq!(transfer("a_refusal_in_mid_run_loses_nothing", "shm", &[(2, REFUSE)]), (LENS.len(), None));
}

#[test]
fn without_cma_the_call_is_never_made() {
    assert_eq!(transfer("without_cma_the_call_is_never_made", "^cma", &[(0, KILL)]), (LENS.len(), None));
}

#[test]
fn a_buffer_that_is_reused_after_a_forced_close_is_never_received() {
    const ROUNDS: u64 = 40;
    const LEN: usize = 16 << 20;
    let send = |sender: &Party, address: &[u8]| {
        let mut buffer = vec![0; LEN];
        for round in 0..ROUNDS {
            let endpoint = sender.worker.connect(address).unwrap();
            buffer.fill(1);
            // SAFETY: the forced close gives the buffer back.
            let mut request = unsafe { endpoint.send_tagged(round, &buffer).start() };
            sender.hear();
            // The close comes ever later: before the read, during it, and in the last round after it.
            let patience =
                if round + 1 < ROUNDS { Duration::from_micros(round * round * 3) } else { Duration::MAX };
            sender.worker.wait_for(patience, || request.check().is_some());
            endpoint.close_by_force();
            assert!(request.check().is_some());
            buffer.rchunks_mut(4096).for_each(|page| page[0] = 2);
            sender.hear();
        }
    };
    let status =
        run("a_buffer_that_is_reused_after_a_forced_close_is_never_received", "shm", send, |receiver| {
            let (mut buffer, expected) = (vec![0; LEN], vec![1; LEN]);
            for round in 0..ROUNDS {
                receiver.worker.wait_until(|| receiver.worker.probe(round, u64::MAX).unwrap().is_some());
                buffer.fill(0);
                receiver.tell(b"offered");
                match receiver.worker.receive_tagged(round, u64::MAX, &mut buffer).wait() {
                    Ok(_) => assert!(buffer == expected, "round {round}"),
                    Err(error) => {
                        assert!(matches!(error, Error::PeerFailed(_)) && round + 1 < ROUNDS, "{error}")
                    }
                }
                receiver.tell(b"over");
            }
        });
    assert!(status.success(), "{status}");
}

const SHARED_LEN: usize = 16 << 20;

/// Here the child sends. On each connection it sends so many messages, or until the connection ends.
fn with_child_as_sender(
    test: &str,
    verdict: u32,
    count: u8,
    receive: impl FnOnce(&Party, &dyn Fn() -> Endpoint),
) {
    let receive = |receiver: &Party, address: &[u8]| {
        receive(receiver, &|| {
            receiver.tell(receiver.worker.address());
            receiver.worker.connect(address).unwrap()
        });
        receiver.tell(b"");
    };
    let status = run(test, "shm", receive, |sender| {
        intercept(libc::SYS_process_vm_writev, verdict);
        let bytes = message(SHARED_LEN);
        while let address @ [_, ..] = &sender.hear()[..] {
            let endpoint = sender.worker.connect(address).unwrap();
            _ = (0..count).try_for_each(|_| endpoint.send_tagged(1, &bytes).wait());
        }
    });
    assert!(status.success(), "{status}");
}

#[test]
fn a_sender_that_may_not_write_loses_nothing() {
    with_child_as_sender("a_sender_that_may_not_write_loses_nothing", REFUSE, 8, |receiver, connect| {
        let (_endpoint, expected) = (connect(), message(SHARED_LEN));
        for _ in 0..8 {
            let mut buffer = vec![0; SHARED_LEN];
            receiver.worker.receive_tagged(1, u64::MAX, &mut buffer).wait().unwrap();
            assert!(buffer == expected);
        }
    });
}

#[test]
fn the_sender_writes_half_but_never_after_a_forced_close() {
    let test = "the_sender_writes_half_but_never_after_a_forced_close";
    with_child_as_sender(test, libc::SECCOMP_RET_ALLOW, 2, |receiver, connect| {
        let (expected, mut buffer) = (message(SHARED_LEN), vec![0; SHARED_LEN]);
        // A receive that is still pending after its start has left the rest to the sender.
        let mut closes_in_a_share = 0;
        for _ in 0..200 {
            let endpoint = connect();
            receiver.worker.receive_tagged(1, u64::MAX, &mut buffer).wait().unwrap();
            assert!(buffer == expected);
            receiver.worker.wait_until(|| receiver.worker.probe(1, u64::MAX).unwrap().is_some());
            // SAFETY: the forced close gives the buffer back.
            let mut request = unsafe { receiver.worker.receive_tagged(1, u64::MAX, &mut buffer).start() };
            closes_in_a_share += usize::from(request.check().is_none());
            endpoint.close_by_force();
            assert!(request.check().is_some());
            buffer.rchunks_mut(4096).for_each(|page| page.fill(7));
            std::thread::sleep(Duration::from_millis(5));
            assert!(buffer == [7].repeat(SHARED_LEN));
            if closes_in_a_share == 3 {
                return;
            }
        }
        panic!("the sender has taken up only {closes_in_a_share} invitations");
    });
}
