//! A peer that writes anything to its ring.

use std::os::unix::net::UnixStream;

use super::layout::{ANNEXED, INLINE, MAX_FRAME, POOLED, Ring};
use super::link::Link;
use super::outlet::Unpushed;
use super::pool::Pool;
use super::ring::{CELL, MARK, Words};
use crate::error::Result;
use crate::fuzzing::Input;
use crate::memory::RawBytes;
use crate::transport::{Glance, Inbox, Landing, LinkId, Pace, Session, Station};

/// Reads both ends of each frame, which faults unless they are mapped.
struct Toucher;

impl Inbox for Toucher {
    fn frame(&mut self, _: LinkId, mut frame: RawBytes<'_>) -> Pace {
        assert!(frame.len() <= MAX_FRAME + Ring::CELLS * CELL);
        std::hint::black_box(frame.take::<u8>());
        frame.skip(frame.len().saturating_sub(1));
        std::hint::black_box(frame.take::<u8>());
        Pace::Continue
    }

    fn landing(&mut self, _: LinkId, _: RawBytes<'_>, _: usize) -> Option<Landing> {
        None
    }

    fn landed(&mut self, _: LinkId, _: RawBytes<'_>, _: usize) {}
    fn accepted(&mut self, _: LinkId, _: Station, _: Session) {}
    fn completed(&mut self, _: LinkId, _: Result<()>) {}
    fn failed(&mut self, _: LinkId, _: &str) {}
}

/// Each step sends a true frame, overwrites the start of a cell, or polls.
pub fn run(script: &[u8]) {
    let (input, mut pool, (near, far)) =
        (&mut Input(script), Pool::create().unwrap(), UnixStream::pair().unwrap());
    let [mut sender, mut receiver] = [near, far].map(|socket| {
        socket.set_nonblocking(true).unwrap();
        Link::establish(socket.into(), &pool, &Unpushed::new()).unwrap()
    });
    receiver.answer_doorbell().unwrap();
    receiver.idle_polls = Some(1);
    while !input.0.is_empty() {
        match input.byte() % 4 {
            0 => _ = sender.send(&[[0; 3000][..input.short() % 3000].into()], &mut pool),
            1 => {
                let (producer, ring) = sender.outlet.parts();
                let cell = (producer.position() as usize).wrapping_sub(input.byte()) % Ring::CELLS;
                let start = ring.body(cell).wrapping_sub(MARK);
                // SAFETY: that is one cell of the mapped ring, which only this thread uses.
                let bytes = unsafe { std::slice::from_raw_parts_mut(start, CELL) };
                bytes.iter_mut().zip(input.bytes(MARK + 12)).for_each(|(byte, change)| *byte ^= change);
            }
            2 => match receiver.glance(0, 1, 0) {
                Glance::Lone(link, frame, _) | Glance::Longer(link, frame, None, _) => {
                    _ = Toucher.frame(link, frame)
                }
                Glance::Longer(link, front, Some(annex), _) => Toucher.annexed_frame(link, front, annex),
                Glance::Nothing | Glance::Unclear => {}
            },
            _ if receiver.receive(0, &mut Toucher, true).is_err() => return,
            _ => {}
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let change = |tag: u16| [&[1, 1, 0, 0][..], &tag.to_le_bytes(), &[0; 16], &[2, 3]].concat();
    vec![
        [&[0, 12, 0][..], &change(POOLED)].concat(),
        [&[0, 20, 0][..], &change(ANNEXED)].concat(),
        [&[0, 0, 10][..], &change(INLINE)].concat(),
    ]
}
