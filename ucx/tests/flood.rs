//! The memory that unexpected messages really take. This test counts allocations, so it has a process to
//! itself, and the senders have another.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ucx::{Config, Context, Scope, Worker};

static ALLOCATED: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

struct Counting;

fn count(change: isize) {
    PEAK.fetch_max(ALLOCATED.fetch_add(change, Relaxed) + change, Relaxed);
}

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// `UCX_EAGER_WINDOW`, and room for one message.
const PER_PEER: isize = 65 << 10;
/// What an empty queue may keep.
const KEPT: isize = 3 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Eager,
    Synchronous,
    Rendezvous,
}

const LIMIT: isize = 8 << 20;

/// The kind of message, the number of senders, and how many each sends.
const FLOODS: [(Kind, u64, u64); 4] = [
    (Kind::Eager, 1, 1_000_000),
    (Kind::Eager, 4, 250_000),
    (Kind::Synchronous, 2, 30_000),
    (Kind::Rendezvous, 2, 10_000),
];

fn worker(kind: Kind) -> Worker {
    let mut config = Config::default();
    for (name, value) in [
        ("UCX_TLS", "shm"),
        ("UCX_SINGLE_HOST", "y"),
        ("UCX_EAGER_WINDOW", "64k"),
        ("UCX_UNEXPECTED_LIMIT", &LIMIT.to_string()),
        ("UCX_UNEXPECTED_TIMEOUT", "inf"),
        ("UCX_RNDV_THRESH", if kind == Kind::Rendezvous { "1" } else { "inf" }),
    ] {
        config.set(name, value).unwrap();
    }
    let worker = Context::new(config).unwrap().worker().unwrap();
    worker.set_crowded(true);
    worker
}

/// Every message has a tag of its own, which makes the index as large as it can be.
fn send((kind, senders, each): (Kind, u64, u64)) {
    let mut address = Vec::new();
    std::io::stdin().read_to_end(&mut address).unwrap();
    let send_all = |sender| {
        let endpoint = worker(kind).connect(&address)?;
        Scope::run(|scope| {
            (0..each).map(|count| count * senders + sender).try_for_each(|tag| {
                match kind {
                    Kind::Eager => endpoint.send_tagged(tag, "8 bytes.").wait()?,
                    Kind::Synchronous => _ = scope.start(endpoint.send_tagged_sync(tag, "8 bytes.")),
                    Kind::Rendezvous => _ = scope.start(endpoint.send_tagged(tag, "8 bytes.")),
                }
                Ok(())
            })
        })?;
        endpoint.close()
    };
    std::thread::scope(|threads| {
        (0..senders).for_each(|sender| _ = threads.spawn(move || send_all(sender).unwrap()))
    });
}

fn receive(index: usize) {
    let flood @ (kind, senders, each) = FLOODS[index];
    let worker = worker(kind);
    let mut child = Command::new(std::env::current_exe().unwrap())
        .env("FLOOD_TO_SEND", index.to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let before = ALLOCATED.load(Relaxed);
    PEAK.store(before, Relaxed);
    child.stdin.take().unwrap().write_all(worker.address()).unwrap();

    worker.wait_until(|| ALLOCATED.load(Relaxed) - before > LIMIT / 8);
    while let activity = worker.activity()
        && worker.wait_for(Duration::from_millis(100), || worker.activity() != activity)
    {}
    assert!(child.try_wait().unwrap().is_none(), "{flood:?}: the senders were not held back");
    let mut counts = vec![0; senders as usize];
    for taken in 0..senders * each {
        if taken % 10_000 == 0 {
            // This builds the index.
            assert_eq!(worker.probe(u64::MAX, u64::MAX), Ok(None));
        }
        let tag = worker.receive_tagged(0, 0, &mut [0; 8]).wait().unwrap().tag;
        let count = &mut counts[(tag % senders) as usize];
        assert_eq!(tag / senders, std::mem::replace(count, *count + 1), "{flood:?}");
    }
    assert!(child.wait().unwrap().success());
    let [peak, left] = [&PEAK, &ALLOCATED].map(|bytes| bytes.load(Relaxed) - before);
    println!("{flood:?}: {peak} bytes at most, and {left} in the end");
    assert!(peak <= LIMIT + senders as isize * PER_PEER && left <= KEPT);
}

#[test]
fn a_flood_stays_within_the_limit_and_its_memory_is_given_back() {
    // SAFETY: the alarm ends this process if the test hangs.
    unsafe { libc::alarm(60) };
    match std::env::var("FLOOD_TO_SEND") {
        Ok(index) => send(FLOODS[index.parse::<usize>().unwrap()]),
        Err(_) => (0..FLOODS.len()).for_each(receive),
    }
}
