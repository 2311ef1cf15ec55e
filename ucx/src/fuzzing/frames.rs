//! The input is a script. It starts operations between two workers, changes and invents their frames, and lets
//! those arrive in pieces, between which buffers and regions may be taken back.

use super::pipe::{Guarded, REGION, Side};
use super::{Input, flip};
use crate::memory::{Direction, Run};
use crate::worker::Runs;
use crate::{Atomic, Endpoint, RemoteKey, Request, Result, Sink};

const MAX_STEPS: usize = 200;
const MAX_FLIGHTS: usize = 24;
const LENS: [usize; 8] = [0, 8, 100, 5000, 8000, 8001, 12_000, REGION];
const ALL: usize = 60_000;

const PROTOCOLS: [[(&str, &str); 2]; 5] = [
    [("UCX_RNDV_THRESH", "inf"), ("UCX_ZCOPY_THRESH", "0")],
    [("UCX_RNDV_THRESH", "inf"), ("UCX_UNEXPECTED_LIMIT", "4k")],
    [("UCX_RNDV_THRESH", "50"), ("UCX_RNDV_SCHEME", "am")],
    [("UCX_RNDV_THRESH", "50"), ("UCX_RNDV_SCHEME", "get_zcopy")],
    [("UCX_RNDV_THRESH", "50"), ("UCX_RNDV_SCHEME", "put_zcopy")],
];

#[derive(Clone, Copy)]
enum Step {
    Start,
    Exchange,
    Trickle,
    Change,
    Resize,
    Repeat,
    Invent,
    Cancel,
    Rare,
}

/// In the order of their declaration, so that a step's number chooses it.
const STEPS: [Step; 9] = {
    use Step::*;
    [Start, Exchange, Trickle, Change, Resize, Repeat, Invent, Cancel, Rare]
};
const OPERATIONS: usize = 13;

trait Started {
    fn has_ended(&mut self) -> bool;
    fn give_up(&self);
}

impl<T> Started for Request<T> {
    fn has_ended(&mut self) -> bool {
        self.check().is_some()
    }

    fn give_up(&self) {
        self.cancel();
    }
}

fn boxed<T: 'static>(request: Request<T>) -> Box<dyn Started> {
    Box::new(request)
}

/// # Safety
/// `len` bytes at `memory` must stay, unused, until the operation has ended.
unsafe fn start(
    (side, peer, key): (&Side, &Endpoint, &RemoteKey),
    (operation, tag): (usize, u64),
    memory: *mut u8,
    len: usize,
) -> Result<Box<dyn Started>> {
    // SAFETY: the caller's promise.
    unsafe {
        let bytes = std::slice::from_raw_parts_mut(memory, len);
        Ok(match operation {
            0 => boxed(peer.send_tagged(tag, &*bytes).start()),
            1 => boxed(peer.send_tagged_sync(tag, &*bytes).start()),
            2 => boxed(side.worker.receive_tagged(tag, tag, bytes).start()),
            3 => {
                let (front, back) = bytes.split_at_mut(len / 3);
                boxed(side.worker.receive_tagged(tag, u64::MAX, Sink::scattered([front, back])).start())
            }
            4 => boxed(peer.send_stream(&*bytes).start()),
            5 => boxed(peer.receive_stream_exact(bytes).start()),
            6 => boxed(peer.send_active(1, b"header", &*bytes).start()),
            7 => boxed(peer.start_put(key, 0, memory, len)?),
            8 => boxed(peer.start_get(key, 0, memory, len)?),
            9 if len >= 8 => boxed(peer.start_atomic(key, 0, Atomic::Add(1u64), memory.cast())?),
            9 | 10 => boxed(peer.start_flush()?),
            _ => {
                let mut runs = Runs::new(peer, key, [Direction::Put, Direction::Get][operation % 2])?;
                let count = len.min(800) / 8;
                runs.add(Run { local_stride: 8, remote_stride: 24, count, ..Run::piece(memory, 0, 8) })?;
                boxed(runs.start()?)
            }
        })
    }
}

/// What a script has reached.
#[cfg_attr(not(test), expect(dead_code, reason = "a fuzzer goes by coverage"))]
struct Findings {
    was_noticed: bool,
    has_landed: bool,
}

fn play(script: &[u8]) -> Findings {
    let input = &mut Input(script);
    let mut sides = Side::pair(&input.choose(&PROTOCOLS));
    let keys =
        [1, 0].map(|other| sides[1 - other].context.unpack_key(sides[other].region.as_ref().unwrap().key()));
    for index in 0..2 {
        let endpoint = sides[index].worker.connect(sides[1 - index].worker.address()).unwrap();
        // That makes the link.
        endpoint.on_error(drop);
        sides[index].endpoint = Some(endpoint);
        sides[index].worker.set_handler(1, |message| drop(message.take_payload())).unwrap();
    }
    let mut flights: Vec<(Box<dyn Started>, Guarded)> = Vec::new();
    for _ in 0..MAX_STEPS {
        if input.0.is_empty() {
            break;
        }
        let (step, index) = (input.choose(&STEPS), input.byte() % 2);
        let side = &mut sides[index];
        match step {
            Step::Start => {
                let (what, len) = ((input.byte() % OPERATIONS, input.byte() as u64 % 4), input.choose(&LENS));
                let Some(peer) = side.endpoint.as_ref().filter(|_| flights.len() < MAX_FLIGHTS) else {
                    continue;
                };
                let (mut memory, key) = (Guarded::new(len), keys[index].as_ref().unwrap());
                // SAFETY: the flight keeps the memory until the operation has ended.
                let started = unsafe { start((side, peer, key), what, memory.start(), len) };
                flights.extend(started.ok().map(|request| (request, memory)));
            }
            Step::Exchange => (0..4).for_each(|turn| sides[(index + turn) % 2].step(ALL)),
            Step::Trickle => side.step(input.short() % ALL),
            Step::Cancel => _ = flights.get(input.byte() % MAX_FLIGHTS).inspect(|flight| flight.0.give_up()),
            Step::Rare => match input.byte() % 8 {
                0 => side.revoke(),
                1 => side.worker.fence(),
                2 => drop(side.worker.claim(0, 0)),
                _ => side.step(0),
            },
            _ => tamper(step, &mut side.incoming().frames, input),
        }
        for (request, memory) in &mut flights {
            if request.has_ended() {
                memory.take_back();
            }
        }
    }
    (0..8).for_each(|turn| sides[turn % 2].step(ALL));

    let findings = Findings {
        was_noticed: sides.iter().flat_map(|side| &side.endpoint).any(|end| end.status().is_err()),
        has_landed: sides.iter().any(|side| side.incoming().landings > 0),
    };
    sides.iter_mut().for_each(Side::finish);
    for (request, memory) in &mut flights {
        request.give_up();
        assert!(request.has_ended(), "an operation has outlasted its connection");
        memory.check();
    }
    findings
}

fn tamper(step: Step, frames: &mut std::collections::VecDeque<Vec<u8>>, input: &mut Input<'_>) {
    let place = input.byte() % frames.len().max(1);
    let (at, count) = (input.byte(), input.byte() % 48);
    match (step, frames.get_mut(place)) {
        (Step::Change, Some(frame)) => flip(frame.get_mut(at..).unwrap_or_default(), input.bytes(count)),
        (Step::Resize, Some(frame)) => frame.resize(count << 8 | at, 1),
        (Step::Repeat, Some(frame)) => {
            let copy = frame.clone();
            frames.insert(place, copy);
        }
        _ => frames.insert(place, [input.bytes(count), &vec![1; LENS[at % LENS.len()]]].concat()),
    }
}

pub fn run(script: &[u8]) {
    play(script);
}

/// Each kind of transfer under each protocol, up to the point where its data is about to arrive.
pub fn seeds() -> Vec<Vec<u8>> {
    const PAIRS: [(u8, u8); 9] =
        [(0, 2), (1, 3), (4, 5), (6, 10), (7, 10), (10, 8), (9, 10), (11, 10), (12, 10)];
    let (start, trickle) = (Step::Start as u8, Step::Trickle as u8);
    let script = |protocol: u8, (sends, receives): (u8, u8)| {
        let mut script =
            vec![protocol, Step::Exchange as u8, 0, start, 1, receives, 0, 4, start, 0, sends, 0, 4];
        // An offer or a get, and then the answer.
        if receives == 8 {
            script.extend([trickle, 0, 0, 200]);
        } else if protocol >= 2 && sends < 2 {
            script.extend([trickle, 1, 0, 200, trickle, 0, 0, 200]);
        }
        script
    };
    (0..PROTOCOLS.len() as u8).flat_map(|protocol| PAIRS.map(|pair| script(protocol, pair))).collect()
}

#[test]
fn forged_frames_that_land_in_pieces_touch_nothing_outside_their_buffers() {
    let (mut noticed, mut landed, mut both) = (0, 0, 0);
    for (seed, mut script) in (0..1800).zip(seeds().into_iter().cycle()) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (at, bit) = (random.u8(..30), 1 << random.u8(..8));
        script.extend([random.u8(Step::Change as u8..=Step::Repeat as u8), 1, 0, at, random.u8(1..40)]);
        if script[script.len() - 5] == Step::Change as u8 {
            *script.last_mut().unwrap() = 1;
            script.push(bit);
        }
        script.extend([Step::Trickle as u8, 1, 0, 1]);
        script.extend(
            [[Step::Cancel as u8, 0, 0], [Step::Rare as u8, 1, 0], [Step::Rare as u8, 1, 7]]
                [random.usize(..3)],
        );
        script.extend(std::iter::repeat_with(|| random.u8(..)).take(20 * (seed as usize % 2)));
        let found = std::panic::catch_unwind(|| play(&script)).unwrap_or_else(|_| panic!("{script:?}"));
        noticed += usize::from(found.was_noticed);
        landed += usize::from(found.has_landed);
        both += usize::from(found.was_noticed && found.has_landed);
    }
    assert!(noticed > 200 && landed > 200 && both > 50, "{noticed} {landed} {both}");
}
