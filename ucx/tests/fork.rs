//! A forked child and the objects that it inherits. These forks need a process with no other test in it.

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ucx::{Atomic, Config, Context, Error, Message};

const TRANSPORTS: [&str; 2] = ["shm", "tcp"];

fn context_for(transport: &str) -> Context {
    let mut config = Config::default();
    config.set("UCX_TLS", transport).and_then(|()| config.set("UCX_SINGLE_HOST", "y")).unwrap();
    Context::new(config).unwrap()
}

/// Runs `body` in a child, whose status says whether it panicked.
fn in_child(body: impl FnOnce()) -> libc::pid_t {
    // SAFETY: no other thread is in a test, and the child never returns.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into()),
            child => child,
        }
    }
}

fn status_of(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: `status` is valid.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    status
}

#[test]
fn forks() {
    // SAFETY: the alarm ends this process if the test hangs.
    unsafe { libc::alarm(60) };
    a_child_neither_disturbs_its_parent_nor_hides_its_departure();
    TRANSPORTS.into_iter().for_each(a_child_can_use_a_new_context_but_not_an_inherited_one);
    TRANSPORTS.into_iter().for_each(a_child_does_not_hide_its_parents_crash);
    a_child_that_returns_from_a_handler_leaves_the_payload_to_its_parent();
}

fn a_child_that_returns_from_a_handler_leaves_the_payload_to_its_parent() {
    let context = context_for("shm");
    let (origin, target) = (context.worker().unwrap(), context.worker().unwrap());
    let (endpoint, (tell, told)) = (origin.connect(target.address()).unwrap(), std::sync::mpsc::channel());
    let theirs = endpoint.clone();
    let forking = move |message: &Message<'_>| {
        // SAFETY: no other thread is in a test, and the child exits below.
        let child = unsafe { libc::fork() };
        if child > 0 {
            let status = status_of(child);
            // These would take the payload's place in shared memory, if the child had given that back.
            (0..12).for_each(|_| theirs.send(2, b"", &[9; 1500]).unwrap());
            tell.send((status, message.payload().unwrap() == [7; 1500])).unwrap();
        }
    };
    target.set_handler(1, forking).and_then(|()| target.set_handler(2, |_| {})).unwrap();
    for _ in 0..3 {
        endpoint.send(2, b"", b"").and_then(|()| origin.drain()).unwrap();
        target.progress();
    }
    endpoint.send(1, b"", &[7; 1500]).unwrap();
    let mut outcome = None;
    let wait = || target.wait_until(|| (outcome = told.try_recv().ok(), outcome.is_some()).1);
    if catch_unwind(AssertUnwindSafe(wait)).is_err() {
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(5) };
    }
    assert_eq!(outcome, Some((5 << 8, true)));
}

fn a_child_can_use_a_new_context_but_not_an_inherited_one(transport: &str) {
    let (server, client) = (context_for(transport), context_for(transport));
    let (target, region) = (server.worker().unwrap(), server.allocate(8).unwrap());
    let connect = |context: &Context| {
        let key = context.unpack_key(region.key()).unwrap();
        let endpoint = context.worker().unwrap().connect(target.address()).unwrap();
        move || endpoint.fetch(&key, 0, Atomic::Add(1u32))
    };
    let count = connect(&client);
    assert_eq!(count(), Ok(0));
    let child = in_child(|| {
        let refusal = catch_unwind(AssertUnwindSafe(&count)).unwrap_err();
        assert!(refusal.downcast_ref::<&str>().unwrap().contains("forked child"));
        assert_eq!(connect(&context_for(transport))(), Ok(1));
    });
    assert_eq!((status_of(child), count()), (0, Ok(2)));
}

fn a_child_does_not_hide_its_parents_crash(transport: &str) {
    let ((mut heard, mut tell), (mut released, mut release)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let ((mut told_to_crash, mut crash), mut lengths) = (std::io::pipe().unwrap(), [0; 4]);
    let parent = in_child(|| {
        let context = context_for(transport);
        let (worker, region) = (context.worker().unwrap(), context.allocate(8).unwrap());
        let lengths = [worker.address(), region.key()].map(|bytes| (bytes.len() as u16).to_le_bytes());
        tell.write_all(&[lengths.as_flattened(), worker.address(), region.key()].concat()).unwrap();
        told_to_crash.read_exact(&mut [0]).unwrap();
        in_child(|| {
            // SAFETY: the alarm ends this process if the test hangs.
            unsafe { libc::alarm(70) };
            released.read_exact(&mut [0]).unwrap();
        });
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    heard.read_exact(&mut lengths).unwrap();
    let [address, key] = [0, 2].map(|at| {
        let mut bytes = vec![0; u16::from_le_bytes([lengths[at], lengths[at + 1]]).into()];
        heard.read_exact(&mut bytes).map(|()| bytes).unwrap()
    });
    let context = context_for(transport);
    let (key, connect) =
        (context.unpack_key(&key).unwrap(), || context.worker().unwrap().connect(&address).unwrap());
    let endpoint = connect();
    assert_eq!(endpoint.fetch(&key, 0, Atomic::Add(1u32)), Ok(0));
    crash.write_all(&[0]).unwrap();
    assert_eq!(status_of(parent), libc::SIGKILL);
    for endpoint in [endpoint, connect()] {
        assert!(matches!(endpoint.fetch(&key, 0, Atomic::Add(1u32)), Err(Error::PeerFailed(_))));
    }
    release.write_all(&[0]).unwrap();
}

fn a_child_neither_disturbs_its_parent_nor_hides_its_departure() {
    for transport in TRANSPORTS {
        let context = context_for(transport);
        let (origin, target, region) =
            (context.worker().unwrap(), context.worker().unwrap(), context.allocate(8).unwrap());
        let (endpoint, key) =
            (origin.connect(target.address()).unwrap(), context.unpack_key(region.key()).unwrap());
        assert_eq!(endpoint.fetch(&key, 0, Atomic::Add(1u32)), Ok(0));

        // SAFETY: each child only drops objects, reads and exits.
        unsafe {
            let dropper = libc::fork();
            if dropper == 0 {
                drop((endpoint, origin, target, region, key, context));
                libc::_exit(0);
            }
            let mut status = -1;
            assert_eq!((libc::waitpid(dropper, &mut status, 0), status), (dropper, 0));
            assert_eq!(endpoint.fetch(&key, 0, Atomic::Add(1u32)), Ok(1));

            let (mut released, release) = std::io::pipe().unwrap();
            let keeper = libc::fork();
            if keeper == 0 {
                drop(release);
                libc::_exit(released.read(&mut [0]).is_err().into());
            }
            let address = target.address().to_vec();
            drop(target);
            for endpoint in [&endpoint, &context.worker().unwrap().connect(&address).unwrap()] {
                assert!(matches!(endpoint.fetch(&key, 0, Atomic::Add(1u32)), Err(Error::PeerFailed(_))));
            }
            drop(release);
            assert_eq!(libc::waitpid(keeper, &mut status, 0), keeper);
        }
    }
}
