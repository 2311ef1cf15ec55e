//! The transports on scripted adapters.

use std::time::Duration;

use super::abi::*;
use super::scripted::{Break, Fabric, Script};
use crate::conformance::fixture::{Side, config, contents, pattern, within_time_limit};
use crate::conformance::{assert_failed, errors_of, eventually, next, read, used_connection};
use crate::{Atomic, Context, Endpoint, Error, Region, RemoteKey, Result, Scope};

type Settings<'a> = &'a [(&'a str, &'a str)];

const RC: (&str, &str) = ("UCX_TLS", "rc");
const SELECTIVE: u32 = 0x2000_0001;
const GO_BACK: u32 = 0x2000_0000;

fn context(fabric: &Fabric, scripts: &[Script], settings: Settings) -> Result<Context> {
    Context::with_transports(config(settings), |config, _| {
        fabric.host(scripts, config)?.map_err(Error::Config)
    })
}

struct Two {
    endpoint: Endpoint,
    key: RemoteKey,
    origin: Side,
    target: Side,
    region: Region,
    fabric: Fabric,
}

impl Two {
    fn new(scripts: [Script; 2], settings: Settings) -> Self {
        let fabric = Fabric::default();
        let [origin, target] =
            scripts.map(|script| Side::new(context(&fabric, &[script], settings).unwrap()));
        let region = target.context.allocate(1 << 20).unwrap();
        let key = origin.context.unpack_key(region.key()).unwrap();
        Self { endpoint: origin.connect(&target), key, origin, target, region, fabric }
    }

    fn plain(settings: Settings) -> Self {
        Self::new([Script::default(); 2], settings)
    }

    /// On Soft-RoCE, connected, and with nothing under way.
    fn soft(settings: Settings) -> Self {
        let two = Self::new([Script { is_soft_roce: true, ..Script::default() }; 2], settings);
        two.converse();
        two.endpoint.flush().unwrap();
        two
    }

    /// Uses both directions.
    fn converse(&self) {
        assert_eq!(self.endpoint.fetch(&self.key, 0, Atomic::Or(0u32)), Ok(0));
    }
}

#[test]
fn every_queue_pair_has_the_agreed_options_before_it_receives() {
    within_time_limit(|| {
        for (ours, theirs, choice, expected) in [
            (Some(SELECTIVE), Some(SELECTIVE), "auto", Some(SELECTIVE)),
            (Some(SELECTIVE), Some(GO_BACK), "inf", Some(GO_BACK)),
            (Some(GO_BACK), Some(SELECTIVE | 0x1000_0000), "auto", Some(GO_BACK)),
            (Some(SELECTIVE), Some(SELECTIVE), "0x20000000", Some(GO_BACK)),
            (Some(SELECTIVE), Some(SELECTIVE), "0", None),
            (Some(SELECTIVE), None, "auto", None),
            (None, Some(SELECTIVE), "auto", None),
        ] {
            let two = Two::new(
                [ours, theirs].map(|ece| Script { ece, ..Script::default() }),
                &[RC, ("UCX_RC_ECE", choice)],
            );
            two.converse();
            assert_eq!(
                two.fabric.state().connected_with,
                [expected; 4],
                "{ours:x?} and {theirs:x?} with {choice}"
            );
        }
    });
}

#[test]
fn a_device_that_refuses_the_options_still_connects() {
    within_time_limit(|| {
        let script = |refuses_ece| Script { ece: Some(SELECTIVE), refuses_ece, ..Script::default() };
        for refusals in [[false, true], [true, false], [true, true]] {
            Two::new(refusals.map(script), &[RC]).converse();
        }
    });
}

#[test]
fn soft_roce_is_given_one_packet_at_a_time_whatever_its_peer_is() {
    within_time_limit(|| {
        let soft = |mtu| Script { is_soft_roce: true, mtu, ..Script::default() };
        let (wide, narrow) = (soft(IBV_MTU_4096), soft(IBV_MTU_4096 - 2));
        for scripts in [[wide, wide], [wide, narrow], [narrow, Script::default()], [Script::default(), wide]]
        {
            let Two { endpoint, key, origin, target, region, .. } = &Two::new(scripts, &[RC]);
            let (source, back) = (origin.context.allocate(1 << 20).unwrap(), target.connect(origin));
            let stale = origin.context.unpack_key(target.context.allocate(1 << 20).unwrap().key()).unwrap();
            for len in (1024 - 80..1026).chain([4096, 4097, 8192, 8256, 8257, 100_001]) {
                let data = pattern(len, len);
                endpoint.put(key, 0, &data).unwrap();
                source.write(0, &data).unwrap();
                // SAFETY: the source outlives the wait.
                unsafe { endpoint.start_put(key, len, source.as_ptr(), len) }.unwrap().wait().unwrap();
                endpoint.flush().unwrap();
                assert!(contents(region, 0, 2 * len) == data.repeat(2), "{len}");
                let refused = endpoint.put(&stale, 0, &data);
                Scope::run(|scope| {
                    scope.start(endpoint.send_stream(&data));
                    read(&back, len).map(|received| assert!(received == data, "{len}"))
                })
                .unwrap();
                assert_eq!(refused.and(endpoint.flush()), Err(Error::Refused));
            }
        }
    });
}

#[test]
fn soft_roce_is_given_up_on_if_it_never_ends_a_request() {
    within_time_limit(|| {
        let settings =
            [RC, ("UCX_RC_TIMEOUT", "1ms"), ("UCX_UD_TIMEOUT", "500ms"), ("UCX_KEEPALIVE_INTERVAL", "inf")];
        let two = Two::soft(&settings);
        assert!(!two.origin.worker.wait_for(Duration::from_millis(900), || two.endpoint.status().is_err()));
        two.fabric.state().is_mute = true;
        assert_failed(two.endpoint.get(&two.key, 0, &mut [0]));
    });
}

#[test]
fn a_pair_that_breaks_unnoticed_is_replaced_and_every_frame_arrives_once() {
    within_time_limit(|| {
        let Two { endpoint, key, origin, target, region, fabric } = &Two::soft(&[RC]);
        let (back, data, mut got) = (target.connect(origin), pattern(1, 30_000), [0; 9000]);
        region.write(0, &data).unwrap();
        // Some of these fall within a frame that is cut into packets.
        for (left, unanswered) in [(1, 1), (2, 0), (2, 2), (3, 3), (4, 4), (6, 1), (9, 1)] {
            fabric.state().next_break = Some(Break::after(left, unanswered));
            got.fill(0);
            // SAFETY: the buffer outlives the wait.
            let get = unsafe { endpoint.start_get(key, 0, got.as_mut_ptr(), got.len()) }.unwrap();
            Scope::run(|scope| {
                data.chunks(10_000).for_each(|part| _ = scope.start(endpoint.send_stream(part)));
                read(&back, data.len()).map(|received| assert!(received == data, "{left}"))
            })
            .unwrap();
            get.wait().unwrap();
            assert!(got == data[..got.len()] && fabric.state().next_break.is_none(), "{left}");
        }
        endpoint.send_stream("end").wait().unwrap();
        assert_eq!(read(&back, 3).unwrap(), b"end");
    });
}

#[test]
fn a_pair_that_breaks_unnoticed_repeats_no_put_and_no_atomic() {
    within_time_limit(|| {
        let Two { endpoint, key, region, fabric, .. } = &Two::soft(&[RC]);
        fabric.state().next_break = Some(Break::after(1, 1));
        // SAFETY: the source is a constant.
        let put = unsafe { endpoint.start_put(key, 0, b"put".as_ptr(), 3) }.unwrap();
        assert_eq!(contents(region, 0, 3), b"put");
        region.write(0, b"own").unwrap();
        put.wait().and_then(|()| endpoint.flush()).unwrap();
        assert_eq!(contents(region, 0, 3), b"own");

        fabric.state().next_break = Some(Break::after(1, 1));
        assert_failed(endpoint.fetch(key, 8, Atomic::Add(1u64)));
        assert_eq!(contents(region, 8, 8), 1u64.to_ne_bytes());
    });
}

#[test]
fn atomics_go_to_the_adapter_only_if_the_targets_are_coherent_or_are_asked_for() {
    within_time_limit(|| {
        let (own, coherent) = (IBV_ATOMIC_HCA, IBV_ATOMIC_GLOB);
        for (caps, mode, offloaded) in [
            ([coherent, coherent], "guess", 1),
            ([coherent, own], "guess", 0),
            ([coherent, coherent], "cpu", 0),
            ([own, own], "device", 1),
            ([0, own], "device", 0),
        ] {
            let scripts = caps.map(|atomic_cap| Script { atomic_cap, ..Script::default() });
            let Two { endpoint, key, fabric, .. } = &Two::new(scripts, &[RC, ("UCX_ATOMIC_MODE", mode)]);
            assert_eq!(endpoint.fetch(key, 0, Atomic::Add(5u64)), Ok(0));
            assert_eq!(endpoint.fetch(key, 0, Atomic::CompareSwap { expected: 5u64, new: 6 }), Ok(5));
            assert_eq!(
                [
                    endpoint.fetch(key, 0, Atomic::Xor(1u64)),
                    endpoint.fetch(key, 8, Atomic::Add(1u32)).map(u64::from)
                ],
                [Ok(6), Ok(0)]
            );
            assert_eq!(
                fabric.state().opcodes[IBV_WR_ATOMIC_CMP_AND_SWP as usize..],
                [offloaded; 2],
                "{caps:?} {mode}"
            );
        }
    });
}

#[test]
fn what_follows_a_refused_access_takes_effect_once() {
    within_time_limit(|| {
        let Two { endpoint, key, origin, target, region, .. } = &Two::plain(&[RC]);
        let stale = origin.context.unpack_key(target.context.allocate(1 << 20).unwrap().key()).unwrap();
        let long = vec![1; 1 << 20];
        for (round, len) in (1u32..).zip([8, 20_000, 1 << 20]) {
            let outcome = Scope::run(|scope| {
                endpoint.post(key, 0, Atomic::Add(1u64))?;
                scope.put(endpoint, &stale, 0, &long[..len])?;
                endpoint.post(key, 0, Atomic::Add(1u64))?;
                endpoint.post(key, 8, Atomic::Add(1u32))
            });
            assert_eq!(outcome.and(endpoint.flush()), Err(Error::Refused));
            assert_eq!(
                (region.fetch(0, Atomic::Load), region.fetch(8, Atomic::Load)),
                (Ok(2 * u64::from(round)), Ok(round))
            );
        }
    });
}

#[test]
fn a_stream_of_frames_finds_buffers_and_causes_few_completions() {
    within_time_limit(|| {
        let two = Two::plain(&[RC]);
        (0..2000).for_each(|_| two.endpoint.post(&two.key, 0, Atomic::Add(1u32)).unwrap());
        assert_eq!(two.endpoint.fetch(&two.key, 0, Atomic::Load), Ok(2000u32));
        let state = two.fabric.state();
        assert!(state.not_ready == 0 && state.signalled < 400, "{} and {}", state.not_ready, state.signalled);
    });
}

#[test]
fn memory_of_a_region_is_not_copied_and_transfers_keep_to_the_longest_message() {
    within_time_limit(|| {
        let Two { endpoint, key, origin, region, fabric, .. } = &Two::plain(&[RC]);
        let (source, data) = (origin.context.allocate(1 << 20).unwrap(), pattern(1, 1 << 20));
        source.write(0, &data).unwrap();
        // SAFETY: the source outlives the wait.
        unsafe { endpoint.start_put(key, 0, source.as_ptr(), 1 << 20) }.unwrap().wait().unwrap();
        assert!(
            contents(region, 0, 1 << 20) == data && fabric.state().opcodes[IBV_WR_RDMA_WRITE as usize] == 4
        );
    });
}

#[test]
fn datagrams_of_the_smallest_size_get_through_heavy_loss_and_nothing_is_left() {
    within_time_limit(|| {
        for transports in ["ud", "rc"] {
            let scripts = [IBV_MTU_256, IBV_MTU_4096].map(|mtu| Script { mtu, ..Script::default() });
            let (two, data) = (Two::new(scripts, &[("UCX_TLS", transports)]), pattern(2, 30_000));
            let (fabric, mut back) = (two.fabric.clone(), vec![0; data.len()]);
            fabric.state().loss = 0.1;
            two.endpoint.put(&two.key, 0, &data).and_then(|()| two.endpoint.flush()).unwrap();
            two.endpoint.get(&two.key, 0, &mut back).unwrap();
            fabric.state().loss = 0.0;
            drop(two);
            assert!(back == data && fabric.state().objects() == 0);
        }
    });
}

#[test]
fn many_expected_endpoints_move_the_traffic_to_datagrams() {
    within_time_limit(|| {
        for (expected, reliable_pairs) in [("auto", 4), ("256", 4), ("257", 0)] {
            let two = Two::plain(&[("UCX_TLS", "ib"), ("UCX_NUM_EPS", expected)]);
            two.converse();
            two.endpoint.get(&two.key, 0, &mut vec![0; 1 << 20]).unwrap();
            assert_eq!(two.fabric.state().connected_with.len(), reliable_pairs, "{expected}");
        }
    });
}

#[test]
fn a_peer_that_goes_without_a_word_is_noticed_on_an_idle_link() {
    within_time_limit(|| {
        for transports in ["rc", "ud"] {
            let settings =
                [("UCX_TLS", transports), ("UCX_KEEPALIVE_INTERVAL", "20ms"), ("UCX_UD_TIMEOUT", "500ms")];
            let fabric = Fabric::default();
            let [ours, theirs] =
                [(); 2].map(|()| Side::new(context(&fabric, &[Script::default()], &settings).unwrap()));
            let (end, other_end) = used_connection(&ours, &theirs);
            let errors = errors_of(&end);
            fabric.state().loss = 1.0;
            other_end.close_by_force();
            assert_failed::<()>(Err(next(&ours.worker, &errors)));
        }
    });
}

#[test]
fn events_of_the_device_fail_links_and_calls() {
    within_time_limit(|| {
        let two = Two::plain(&[RC]);
        two.converse();
        two.fabric.raise(IBV_EVENT_PORT_ERR);
        let refused = two.origin.connect(&two.target).get(&two.key, 0, &mut [0]).unwrap_err().to_string();
        assert!(refused.contains("the port hca0:1 has gone down"), "{refused}");
        two.fabric.raise(IBV_EVENT_PORT_ACTIVE);
        two.origin.connect(&two.target).get(&two.key, 0, &mut [0]).unwrap();
        two.fabric.raise(IBV_EVENT_DEVICE_FATAL);
        eventually(&two.origin.worker, || two.endpoint.status().is_err());
    });
}

#[test]
fn devices_are_chosen_by_name_and_mistakes_are_named() {
    let scripts = [Script::default(), Script { is_up: false, ..Script::default() }, Script::default()];
    let found = |settings: Settings| {
        let context =
            context(&Fabric::default(), &scripts, &[settings, &[("UCX_LOG_LEVEL", "fatal")]].concat());
        let names = |context| {
            Vec::from_iter(crate::internal::inspect::transports(&context).iter().map(ToString::to_string))
        };
        context.map_or_else(|error| error.to_string(), |context| names(context).join(" "))
    };
    assert_eq!(found(&[("UCX_TLS", "rc_v")]), "rc_verbs/hca0:1 rc_verbs/hca2:1");
    assert_eq!(found(&[("UCX_TLS", "ib"), ("UCX_NET_DEVICES", "hca2:1")]), "rc_verbs/hca2:1 ud_verbs/hca2:1");
    assert_eq!(
        found(&[("UCX_TLS", "^rc"), ("UCX_NET_DEVICES", "^hca2:1"), ("UCX_IB_AR_ENABLE", "try")]),
        "ud_verbs/hca0:1"
    );
    for (mistake, expected) in [
        (("UCX_NET_DEVICES", "hca1:1"), "the port hca1:1 is down"),
        (("UCX_IB_GID_INDEX", "3"), "no GID at UCX_IB_GID_INDEX=3: expected auto, or one of 0 (fe80::"),
        (("UCX_IB_AR_ENABLE", "y"), "UCX_IB_AR_ENABLE=yes"),
    ] {
        assert!(found(&[mistake]).contains(expected), "{}", found(&[mistake]));
    }
}

mod cuda {
    use super::*;
    use crate::MemoryKind::Cuda;
    use crate::{Sink, Source};

    #[test]
    #[ignore = "it needs a GPU's driver"]
    fn a_gpus_memory_is_reached_without_a_copy_if_it_can_be_registered() {
        // Just over three of the adapter's longest messages.
        const LEN: usize = (3 << 18) + 5;
        let check = |(takes_dmabuf, has_peer_memory)| {
            let script = Script { takes_dmabuf, has_peer_memory, ..Script::default() };
            let Two { endpoint, origin, target, fabric, .. } = &Two::new(
                [script; 2],
                &[("UCX_TLS", "rc,cuda_copy"), ("UCX_RNDV_THRESH", "0"), ("UCX_RNDV_SCHEME", "get_zcopy")],
            );
            let [ours, theirs] =
                [origin, target].map(|side| side.context.allocate_on(Cuda, 0, 1 << 20).unwrap());
            // Registered with no adapter of the origin.
            let loose = target.context.allocate_on(Cuda, 0, 1 << 20).unwrap();
            let key = origin.context.unpack_key(theirs.key()).unwrap();
            let has_dmabuf = ours.buffer().0.gpu.unwrap().dmabuf(ours.as_ptr(), 1).is_some();
            let is_direct = (takes_dmabuf && has_dmabuf) || has_peer_memory;
            let offloaded = || {
                [IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ]
                    .map(|code| std::mem::take(&mut fabric.state().opcodes[code as usize]) > 0)
            };
            for (seed, memory, len) in [(1, &ours, LEN), (2, &loose, LEN), (3, &ours, 8)] {
                let (bytes, buffer) = (pattern(seed, len), memory.buffer().part(3, len).unwrap());
                memory.write(3, &bytes).unwrap();
                // SAFETY: the regions outlive the waits.
                unsafe {
                    endpoint
                        .start_put_from(&key, 7, buffer)
                        .unwrap()
                        .wait()
                        .and_then(|()| endpoint.flush())
                        .unwrap();
                    memory.write(3, &vec![0; len]).unwrap();
                    endpoint.start_get_into(&key, 7, buffer).unwrap().wait().unwrap();
                }
                assert!(contents(&theirs, 7, len) == bytes && contents(memory, 3, len) == bytes);
                assert_eq!(offloaded(), [is_direct && len == LEN; 2]);
            }
            ours.write(0, &pattern(4, LEN)).unwrap();
            Scope::run(|scope| {
                scope.start(endpoint.send_tagged(1, Source::registered(&ours, 0, LEN)?));
                target.worker.receive_tagged(1, u64::MAX, Sink::registered(&theirs, 0, LEN)?).wait()
            })
            .unwrap();
            assert!(contents(&theirs, 0, LEN) == pattern(4, LEN));
            assert_eq!(offloaded(), [false, is_direct]);
        };
        within_time_limit(move || [(true, false), (false, true), (false, false)].into_iter().for_each(check));
    }
}
