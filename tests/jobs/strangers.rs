//! Callers who do not belong, at every socket on which a job of this test listens. The jobs stay on loopback.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::net::{self, SendFlags, SocketAddrAny, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::harness::{Run, compile, prefix, skip};

const CROWD: usize = 1000;
/// The ranks' limit on open files, which one crowd would exceed.
const FILES: usize = 512;

/// Nothing, another protocol, another release, a message that is cut short, one that claims 4 GiB, and a whole one
/// without the secret.
const NONSENSE: [&[u8]; 7] = [
    b"",
    b"GET / HTTP/1.0\r\n\r\n",
    b"CULV\x01\x09",
    b"CULV\xff\x01\x01",
    b"\xff\xff\xff\xff\xff\xff\xff\xff",
    b"CULV\x42\x01\x02\x0d\0thirteen byte\x04\x08\0session!\x01\x10\0sixteen bytes ..\x03\x10\0a proof of none.",
    b"\x01\x01\x08\0\0\0\0\0\0\0\0\0\x02\x10\0a pass of nobody",
];

fn descriptors(process: u32) -> Vec<(PathBuf, String)> {
    let target =
        |entry: std::fs::DirEntry| Some((entry.path(), entry.path().read_link().ok()?.to_str()?.to_owned()));
    std::fs::read_dir(format!("/proc/{process}/fd")).unwrap().flatten().filter_map(target).collect()
}

/// The sockets of this process that anyone could call, with their names.
fn listening(process: u32) -> Vec<(String, SocketType, SocketAddrAny)> {
    let own = HashSet::<String>::from_iter(descriptors(process).into_iter().map(|(_, target)| target));
    let rows = |table: &str, inode: usize| {
        let text = std::fs::read_to_string(format!("/proc/{process}/net/{table}")).unwrap_or_default();
        let rows = text.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace().map(String::from)));
        Vec::from_iter(rows.filter(|row| own.contains(&format!("socket:[{}]", row[inode]))))
    };
    assert!(["udp", "udp6"].iter().all(|table| rows(table, 9).is_empty()));
    let tcp =
        [rows("tcp", 9), rows("tcp6", 9)].concat().into_iter().filter(|row| row[3] == "0A").map(|row| {
            let (address, port) = row[1].split_once(':').unwrap();
            assert_eq!(u32::from_str_radix(address, 16).map(u32::to_ne_bytes), Ok([127, 0, 0, 1]));
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, u16::from_str_radix(port, 16).unwrap()));
            ("tcp".into(), SocketType::STREAM, address.into())
        });
    let unix = rows("unix", 6).into_iter().filter_map(|row| {
        let kind = match (&*row[3], &*row[4]) {
            ("00010000", _) => SocketType::STREAM,
            (_, "0002") => SocketType::DGRAM,
            _ => return None,
        };
        let name = row.get(7)?.strip_prefix('@').expect("no socket has a file");
        let address = SocketAddrUnix::new_abstract_name(name.as_bytes()).unwrap();
        Some((name.split('-').nth(1)?.into(), kind, address.into()))
    });
    tcp.chain(unix).collect()
}

/// Returns the kinds of socket, and the callers that stay silent.
fn pester(process: u32) -> (Vec<String>, Vec<OwnedFd>) {
    let (mut kinds, mut idle) = (Vec::new(), Vec::new());
    for (name, kind, address) in listening(process) {
        let call = |flags| {
            let socket =
                net::socket_with(address.address_family(), kind, SocketFlags::CLOEXEC | flags, None).unwrap();
            net::connect(&socket, &address).map(|()| socket).unwrap()
        };
        for nonsense in NONSENSE {
            if kind == SocketType::STREAM {
                let mut socket = std::fs::File::from(call(SocketFlags::empty()));
                _ = net::send(&socket, nonsense, SendFlags::NOSIGNAL)
                    .and(net::shutdown(&socket, net::Shutdown::Write));
                assert!(
                    socket.read_to_end(&mut Vec::new()).unwrap_or(0) < 32,
                    "{name} says more than a greeting"
                );
            } else if name == "regions" {
                assert_eq!(ask_with_a_socket(&call(SocketFlags::empty()), nonsense), 0);
            } else {
                _ = net::send(call(SocketFlags::NONBLOCK), nonsense, SendFlags::empty());
            }
        }
        if kind == SocketType::STREAM {
            // The greeting shows that the caller has been taken in.
            let greeted = |socket: &OwnedFd| assert_ne!(rustix::io::read(socket, &mut [0; 64]), Ok(0));
            idle.extend((0..CROWD).map(|_| call(SocketFlags::empty())).inspect(greeted));
        }
        kinds.push(name);
    }
    kinds.sort();
    (kinds, idle)
}

/// Asks for a region's file as a neighbour does. Returns the length of the answer, which a file would come with.
fn ask_with_a_socket(lender: &OwnedFd, request: &[u8]) -> usize {
    let ((mut answer, theirs), mut space) =
        (UnixStream::pair().unwrap(), [std::mem::MaybeUninit::uninit(); 64]);
    let attached = [std::os::fd::AsFd::as_fd(&theirs)];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    assert!(control.push(net::SendAncillaryMessage::ScmRights(&attached)));
    net::sendmsg(lender, &[std::io::IoSlice::new(request)], &mut control, SendFlags::empty()).unwrap();
    drop(theirs);
    answer.read(&mut [0]).unwrap()
}

fn has_room_for_crowds() -> bool {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    limit.maximum.is_none_or(|most| most > 6 * CROWD as u64) || {
        skip("it needs a hard limit of more than 6,000 open files");
        false
    }
}

fn private_memory_in_kib(process: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// The process ids that the ranks print once they have started.
fn ranks_of(child: &mut Child, count: usize) -> Vec<u32> {
    let mut lines = BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).lines();
    Vec::from_iter((0..count).map(|_| lines.next().unwrap().unwrap().parse().unwrap()))
}

fn job() -> Run {
    let limited = Run::new("sh").args(["-c", &format!("ulimit -n {FILES} && exec \"$@\""), "sh"]);
    limited.arg(prefix().join("bin/oshrun")).args(["-n", "2"]).arg(compile("tests/c/paused.c", &[]))
}

#[test]
fn a_job_goes_on_and_makes_new_connections_while_crowds_wait_at_its_sockets() {
    if !has_room_for_crowds() {
        return;
    }
    for (transports, expected) in [("all", &["regions", "tcp", "worker"][..]), ("tcp,self", &["tcp"])] {
        let mut running = job().with(&[("UCX_TLS", transports), ("GASNET_SUPERNODE_MAXSIZE", "1")]).start();
        let rank = ranks_of(&mut running.child, 2)[0];
        assert!(listening(running.child.id()).is_empty(), "the launcher listens");
        let before = private_memory_in_kib(rank);
        let (mut kinds, _idle) = pester(rank);
        kinds.retain(|kind| kind != "beacon");
        assert_eq!(kinds, expected);
        assert!(descriptors(rank).len() < FILES / 2 && private_memory_in_kib(rank) < before + 1024);
        running.finish().expect_ok_from(2);
    }
}

#[test]
fn another_user_cannot_open_a_segment() {
    const NOBODY: u32 = 65534;
    let as_nobody = |path: &std::path::Path| {
        let mut head = Command::new("head");
        head.args(["-c", "1"])
            .arg(path)
            .uid(NOBODY)
            .gid(NOBODY)
            .output()
            .map(|output| output.status.success())
    };
    if !as_nobody("/dev/zero".as_ref()).unwrap_or(false) {
        return skip("only root can start a process as another user");
    }
    let mut running = job().start();
    let rank = ranks_of(&mut running.child, 2)[0];
    let segments =
        Vec::from_iter(descriptors(rank).into_iter().filter(|(_, target)| target.contains("memfd:")));
    assert!(segments.len() >= 2);
    for (path, _) in segments {
        assert!(std::fs::File::open(&path).is_ok() && !as_nobody(&path).unwrap());
    }
    running.finish().expect_ok_from(2);
}

/// Starts one of two ranks as a launcher that speaks PMI does, and answers it until it has what rank 0 has put.
fn introduce(rank: u32, values: &mut Vec<String>) -> Child {
    let (launcher, theirs) = UnixStream::pair().unwrap();
    let mut command = Command::new(compile("tests/c/paused.c", &[]));
    command.arg("hurry").env_clear().envs([("PMI_FD", "0"), ("PMI_SIZE", "2"), ("UCX_SINGLE_HOST", "y")]);
    command.env("PMI_RANK", rank.to_string()).stdin(OwnedFd::from(theirs)).stdout(Stdio::piped());
    let (child, mut got) = (command.spawn().unwrap(), 0);
    for line in BufReader::new(&launcher).lines().map(Result::unwrap) {
        let answer = match line.split_whitespace().next().unwrap() {
            "cmd=init" => "response_to_init".into(),
            "cmd=get_my_kvsname" => "my_kvsname kvsname=job".into(),
            "cmd=barrier_in" => "barrier_out".into(),
            "cmd=put" => {
                values.extend(line.rsplit(' ').next().map(String::from));
                "put_result".into()
            }
            _ => {
                got += 1;
                format!("get_result {}", values[got - 1])
            }
        };
        writeln!(&launcher, "cmd={answer}").unwrap();
        if answer.ends_with('.') {
            break;
        }
    }
    writeln!(&launcher, "cmd=finalize_ack").unwrap();
    // The rank's farewell must not meet a closed socket.
    std::thread::spawn(move || std::io::copy(&mut &launcher, &mut std::io::sink()));
    child
}

#[test]
fn the_hub_lets_its_ranks_in_through_a_crowd() {
    if !has_room_for_crowds() {
        return;
    }
    let mut values = Vec::new();
    let first = introduce(0, &mut values);
    let (kinds, _idle) = pester(first.id());
    assert_eq!(kinds, ["meeting"]);
    for rank in [introduce(1, &mut values), first] {
        let output = rank.wait_with_output().unwrap();
        assert!(output.status.success() && output.stdout.ends_with(b"ok\n"), "{output:?}");
    }
}
