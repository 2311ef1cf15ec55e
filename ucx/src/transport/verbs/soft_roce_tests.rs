//! What takes real verbs. `make test-rdma` runs these one at a time, in a guest with the devices `rxe0` and `rxe1`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use rustix::mm::MapFlags;

use super::abi::{Ece, Qp};
use super::cache::tests::{CHANGES, LEN, map};
use super::library::Verbs;
use crate::conformance::fixture::{Side, config, contents, pattern, within_time_limit};
use crate::conformance::{assert_failed, errors_of, next, read, used_connection};
use crate::{Atomic, Context, Endpoint, Error, Region, RemoteKey};

type Settings<'a> = &'a [(&'a str, &'a str)];

const SECOND_ADDRESS: &str = "10.77.0.2:0";
const IMPATIENT: Settings =
    &[("UCX_RC_TIMEOUT", "100ms"), ("UCX_UD_TIMEOUT", "2s"), ("UCX_KEEPALIVE_INTERVAL", "200ms")];

fn side(transports: &str, devices: &str, settings: Settings) -> Side {
    let settings = [&[("UCX_TLS", transports), ("UCX_NET_DEVICES", devices)], settings].concat();
    Side::new(Context::new(config(&settings)).unwrap())
}

fn across(transports: &str, settings: Settings) -> [Side; 2] {
    ["rxe0:1", "rxe1:1"].map(|device| side(transports, device, settings))
}

fn reach([origin, target]: &[Side; 2], size: usize) -> (Endpoint, RemoteKey, Region) {
    let region = target.context.allocate(size).unwrap();
    (origin.connect(target), origin.context.unpack_key(region.key()).unwrap(), region)
}

fn counters(name: &str) -> [u64; 2] {
    let read = |device| {
        std::fs::read_to_string(format!("/sys/class/infiniband/{device}/ports/1/hw_counters/{name}"))
    };
    // The kernel keeps what it has read for some milliseconds.
    std::thread::sleep(std::time::Duration::from_millis(30));
    ["rxe0", "rxe1"].map(|device| read(device).unwrap().trim().parse().unwrap())
}

fn run(program: &str, arguments: &str) {
    assert!(Command::new(program).args(arguments.split(' ')).status().unwrap().success());
}

macro_rules! in_the_guest {
    ($(fn $name:ident() $body:block)+) => {
        $(#[test]
        #[ignore = "make test-rdma runs it"]
        fn $name() {
            within_time_limit(|| $body)
        })+
    };
}

in_the_guest! {
    fn a_cached_buffer_carries_its_present_bytes_after_any_change_of_its_pages() {
        let sides = across("rc", &[]);
        let ((endpoint, key, region), start) = (reach(&sides, LEN), map(0, LEN, MapFlags::PRIVATE));
        // SAFETY: the mapping is the test's own, and no slice of it lasts across a change.
        let buffer = || unsafe { std::slice::from_raw_parts_mut(start as *mut u8, LEN) };
        endpoint.get(&key, 0, &mut [0]).unwrap();
        let uncached = super::device::locked();
        for (round, change) in CHANGES.into_iter().enumerate() {
            (0..4).for_each(|_| endpoint.put(&key, 0, buffer()).unwrap());
            assert_eq!(super::device::locked(), uncached + LEN as u64, "round {round}");
            change(start);
            buffer().copy_from_slice(&pattern(round, LEN));
            endpoint.put(&key, 0, buffer()).and_then(|()| endpoint.flush()).unwrap();
            assert!(contents(&region, 0, LEN) == pattern(round, LEN), "round {round}");
        }
    }

    fn a_long_put_is_split_over_both_devices() {
        let sides = [(); 2].map(|()| side("rc", "all", &[]));
        let ((endpoint, key, region), data) = (reach(&sides, 4 * LEN), pattern(1, 4 * LEN));
        let before = counters("sent_pkts");
        endpoint.put(&key, 0, &data).and_then(|()| endpoint.flush()).unwrap();
        let after = counters("sent_pkts");
        assert!(contents(&region, 0, data.len()) == data);
        assert!((0..2).all(|device| after[device] - before[device] > LEN as u64 / 4096), "{before:?} {after:?}");
    }

    fn the_adapter_applies_atomics_when_it_is_asked_to() {
        let sides = across("rc", &[("UCX_ATOMIC_MODE", "device")]);
        let (endpoint, key, _region) = reach(&sides, 8);
        assert_eq!(endpoint.fetch(&key, 0, Atomic::Load), Ok(0u64));
        let before = counters("rdma_recvs");
        (0..200).for_each(|_| endpoint.post(&key, 0, Atomic::Add(2u64)).unwrap());
        endpoint.flush().unwrap();
        assert_eq!(endpoint.fetch(&key, 0, Atomic::CompareSwap { expected: 400u64, new: 7 }), Ok(400));
        assert_eq!(endpoint.fetch(&key, 0, Atomic::Load), Ok(7u64));
        assert!(counters("rdma_recvs")[1] - before[1] < 20, "they came as frames");
    }

    fn a_stale_key_is_an_error_even_if_the_refusal_is_lost() {
        for retries in ["6", "7"] {
            let sides = across("rc", &[IMPATIENT, &[("UCX_RC_RETRY_COUNT", retries)]].concat());
            let ((endpoint, key, _region), (_, stale, _)) = (reach(&sides, 8), reach(&sides, 8));
            endpoint.get(&key, 0, &mut [0]).unwrap();
            run("tc", "qdisc add dev net1 root netem loss 100%");
            let outcome = endpoint.get(&stale, 0, &mut [0]);
            run("tc", "qdisc del dev net1 root");
            assert_failed(outcome);
        }
    }

    fn a_repeated_read_that_comes_after_its_region_has_gone_ends_no_link() {
        let sides = across("rc", &[]);
        let endpoint = reach(&sides, 8).0;
        // Every other copy of a request is overtaken.
        run("tc", "qdisc add dev net0 root netem duplicate 100% delay 50ms reorder 50%");
        let outcome = (0..16).try_for_each(|round| {
            let (region, mut got) = (sides[1].context.allocate(8)?, [0]);
            region.write(0, &[round + 1])?;
            endpoint.get(&sides[0].context.unpack_key(region.key())?, 0, &mut got)?;
            drop(region);
            std::thread::sleep(std::time::Duration::from_millis(60));
            (got == [round + 1]).then_some(()).ok_or(Error::Invalid(format!("{got:?} in round {round}")))
        });
        run("tc", "qdisc del dev net0 root");
        outcome.unwrap();
    }

    fn constants_can_be_a_region() {
        static CONSTANT: [u8; 3] = *b"abc";
        let ([origin, target], mut read) = (&across("rc", &[]), [0; 3]);
        // SAFETY: it is only read.
        let region = unsafe { target.context.register(CONSTANT.as_ptr().cast_mut(), 3) }.unwrap();
        origin.connect(target).get(&origin.context.unpack_key(region.key()).unwrap(), 0, &mut read).unwrap();
        assert_eq!(read, CONSTANT);
    }

    fn a_peer_that_is_killed_is_noticed_on_an_idle_link() {
        const NAME: &str = "a_peer_that_is_killed_is_noticed_on_an_idle_link";
        if let Ok(transports) = std::env::var("VICTIM") {
            let victim = side(&transports, "rxe1:1", &[]);
            let region = victim.context.allocate(8).unwrap();
            println!("\n{:?}\n{:?}", victim.worker.address(), region.key());
            return victim.worker.wait_until(|| false);
        }
        for transports in ["rc", "ud"] {
            let mut victim = Command::new(std::env::current_exe().unwrap());
            victim.args([NAME, "--ignored", "--nocapture"]).env("VICTIM", transports).stdout(Stdio::piped());
            let mut victim = victim.spawn().unwrap();
            let lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
            let mut lists = lines.filter(|line| line.starts_with('[')).map(|line| {
                Vec::from_iter(line.trim_matches(['[', ']']).split(", ").map(|byte| byte.parse::<u8>().unwrap()))
            });
            let ours = side(transports, "rxe0:1", IMPATIENT);
            let end = ours.worker.connect(&lists.next().unwrap()).unwrap();
            let reached = end.get(&ours.context.unpack_key(&lists.next().unwrap()).unwrap(), 0, &mut [0]);
            let errors = errors_of(&end);
            victim.kill().and_then(|()| victim.wait()).unwrap();
            reached.unwrap();
            assert_failed::<()>(Err(next(&ours.worker, &errors)));
        }
    }

    // Last by its name, since it takes the guest's routes away.
    fn when_a_port_goes_down_its_links_fail_and_it_cannot_be_chosen() {
        let settings = [IMPATIENT, &[("UCX_RC_TIMEOUT", "2s"), ("UCX_RC_RETRY_COUNT", "1")]].concat();
        let pairs = ["rc", "ud"].map(|transports| across(transports, &settings));
        let ends = pairs.each_ref().map(|[a, b]| used_connection(a, b));
        let errors = ends.each_ref().map(|(_, on_that_port)| errors_of(on_that_port));
        // A probe is still unanswered when the next one finds no route.
        run("tc", "qdisc add dev net1 root netem loss 100%");
        std::thread::sleep(std::time::Duration::from_millis(300));
        run("ip", "link set net1 down");
        for ([_, side], errors) in pairs.iter().zip(&errors) {
            let error = next(&side.worker, errors);
            assert!(matches!(&error, Error::PeerFailed(text) if text.contains("rxe1:1")), "{error}");
        }
        let refused = Context::new(config(&[("UCX_TLS", "rc"), ("UCX_NET_DEVICES", "rxe1:1")])).unwrap_err();
        assert!(refused.to_string().contains("the port rxe1:1 is down"), "{refused}");
    }

    fn the_connection_manager_introduces_rejects_and_tells_of_a_client_that_has_gone() {
        let [client, server] = &[(); 2].map(|()| side("rc", "all", &[]));
        let listener = server.worker.listen(SECOND_ADDRESS.parse().unwrap()).unwrap();
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap().lines().count();
        let to_server = client.worker.dial(listener.address()).unwrap();
        let caller = listener.next_client();
        assert!(caller.address().ip().to_string().starts_with("10.77.0."), "{caller:?}");
        let to_client = caller.accept(&server.worker).unwrap();
        for (from, to) in [(&to_server, &to_client), (&to_client, &to_server)] {
            from.send_stream("ping").wait().unwrap();
            assert_eq!(read(to, 4).unwrap(), b"ping");
        }
        let unwanted = client.worker.dial(listener.address()).unwrap();
        listener.next_client().reject();
        assert!(matches!(read(&unwanted, 1), Err(Error::Rejected(_))));
        let (hasty, caller) = (client.worker.dial(listener.address()).unwrap(), listener.next_client());
        hasty.close_by_force();
        assert!(caller.accept(&server.worker).and_then(|end| read(&end, 1)).is_err());
        assert_eq!(std::fs::read_to_string("/proc/net/tcp").unwrap().lines().count(), sockets, "TCP was used");
    }

    fn a_client_falls_back_on_tcp_if_no_connection_manager_answers() {
        let (client, server) = (side("rc", "all", &[]), side("rc", "all", &[("UCX_SOCKADDR_TLS_PRIORITY", "tcp")]));
        introduce(&client, &server);
    }

    fn the_connection_manager_carries_ece_and_a_refusal_is_followed_by_a_call_without() {
        for (offers, refusals, expected) in [
            (["auto", "auto"], 0, &[0x2000_0001; 2][..]),
            (["auto", "0x20000000"], 0, &[0x2000_0000; 2]),
            (["0", "auto"], 0, &[]),
            (["auto", "auto"], 1, &[]),
        ] {
            *SCRIPT.lock().unwrap() = (refusals, Vec::new());
            // With datagrams for the traffic, the only reliable pairs are the manager's.
            let [client, server] = offers.map(|offer| {
                let config = config(&[("UCX_TLS", "ud"), ("UCX_RC_ECE", offer)]);
                Side::new(Context::with_transports(config, |config, _| Ok(super::discover_with(with_ece(), config)?.unwrap())).unwrap())
            });
            introduce(&client, &server);
            let (refusals_left, set) = &*SCRIPT.lock().unwrap();
            assert_eq!((*refusals_left, &Vec::from_iter(set.iter().map(|set| set.1))[..]), (0, expected), "{offers:?}");
        }
    }
}

fn introduce(client: &Side, server: &Side) {
    let listener = server.worker.listen(SECOND_ADDRESS.parse().unwrap()).unwrap();
    let to_server = client.worker.dial(listener.address()).unwrap();
    let to_client = listener.next_client().accept(&server.worker).unwrap();
    to_server.send_stream("x").wait().unwrap();
    assert_eq!(read(&to_client, 1).unwrap(), b"x");
}

/// How many more settings to refuse, and the queue pairs that have been given options.
static SCRIPT: Mutex<(u32, Vec<(u32, u32)>)> = Mutex::new((0, Vec::new()));

/// The system's library, but for devices that claim to have ECE.
fn with_ece() -> &'static Verbs {
    unsafe extern "C" fn query(qp: *mut Qp, ece: *mut Ece) -> i32 {
        // SAFETY: the caller passes a queue pair, and room for the options.
        let (number, ece) = unsafe { ((*qp).qp_num, &mut *ece) };
        let set = SCRIPT.lock().unwrap().1.iter().find(|set| set.0 == number).map(|set| set.1);
        (ece.vendor_id, ece.options) = (0x15b3, set.unwrap_or(0x2000_0001));
        0
    }
    unsafe extern "C" fn set(qp: *mut Qp, ece: *mut Ece) -> i32 {
        let (refusals, set) = &mut *SCRIPT.lock().unwrap();
        if *refusals > 0 {
            *refusals -= 1;
            return libc::EINVAL;
        }
        // SAFETY: the caller passes a queue pair and options.
        set.push(unsafe { ((*qp).qp_num, (*ece).options) });
        0
    }
    Box::leak(Box::new(Verbs { ibv_query_ece: query, ibv_set_ece: set, ..*Verbs::system().unwrap() }))
}
