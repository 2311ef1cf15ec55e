//! Exercises the conduit's Rust interface on every rank of a job.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use conduit::{Atomic, BarrierName, Buffer, Dimension, Elementwise, Error, Job, Message, Reduction, Result};

/// Segments of different sizes, and accesses up to their very ends.
fn segments(job: &Job) -> Result<()> {
    let (rank, next) = (job.rank(), (job.rank() + 1) % job.size());
    let size_of_rank = |rank: u32| 100 + 5000 * rank as usize;
    let segment = job.attach(size_of_rank(rank))?;
    assert_eq!((segment.size_at(next)?, segment.smallest_size()), (size_of_rank(next), 100));
    assert_eq!(segment.at(next)?.mapped().is_some(), job.neighbours().contains(&next));

    let last_word = size_of_rank(next) - 4;
    segment.at(next)?.put(last_word, &rank.to_ne_bytes())?;
    job.fence()?;
    assert_eq!(segment.at(next)?.fetch(last_word, Atomic::Add(1))?, rank);
    let mut word = [0; 4];
    // SAFETY: `word` outlives the event.
    let mut event = unsafe { segment.at(next)?.start_get(last_word, word.as_mut_ptr(), 4) }?;
    job.wait_until(|| event.test() != Ok(false));
    event.wait()?;
    assert_eq!(u32::from_ne_bytes(word), rank + 1);

    let refusals = [
        segment.at(next)?.put(last_word + 1, &word),
        segment.at(next)?.get(usize::MAX, &mut word),
        segment.at(next)?.post(2, Atomic::Add(1u32)),
        segment.at(job.size()).map(drop),
    ];
    assert!(refusals.iter().all(|refusal| matches!(refusal, Err(Error::Invalid(_)))), "{refusals:?}");
    job.world().barrier()
}

/// A matrix that is transposed on its way, and atomics that the CPU has no instruction for.
fn pieces_and_arithmetic(job: &Job) -> Result<()> {
    let (segment, mut back) = (job.attach(16)?, [0; 4]);
    let window = segment.at((job.rank() + 1) % job.size())?;
    let columns = Dimension { count: 3, local_stride: 1, remote_stride: 2 };
    let rows = Dimension { count: 2, local_stride: 3, remote_stride: 1 };
    window.put_strided(0, b"abcxyz", 1, &[columns, rows])?;
    window.put_pieces(&[7..8, 6..7], b"!?")?;
    job.fence()?;
    window.get_pieces(&[5..8, 1..2], &mut back)?;
    assert_eq!(&back, b"z?!x");
    window.get_strided(4, &mut back, 1, &[Dimension { remote_stride: -2, ..columns }])?;
    assert_eq!(&back, b"cbax");
    let refusals = [
        window.put_pieces(&[0..1, 15..17], b"abc"),
        window.get_pieces(&[0..1, 1..2], &mut back),
        window.put_strided(0, b"ab", 1, &[columns]),
    ];
    assert!(refusals.iter().all(|refusal| matches!(refusal, Err(Error::Invalid(_)))), "{refusals:?}");

    segment.at(0)?.fetch(8, Atomic::Min(-f64::from(job.rank()) - 0.5))?;
    job.world().barrier()?;
    assert_eq!(segment.at(0)?.fetch(8, Atomic::Multiply(1.0))?, 0.5 - f64::from(job.size()));
    job.world().barrier()
}

/// Memory that neighbours cannot map, fenced against a flag that they can.
fn own_memory(job: &Job) -> Result<()> {
    let (mut memory, next) = (vec![0u8; 1 << 20], (job.rank() + 1) % job.size());
    // SAFETY: the segment is dropped before `memory` is used again.
    let (data, flags) = (unsafe { job.attach_existing(memory.as_mut_ptr(), 1 << 20, None) }?, job.attach(8)?);
    data.at(next)?.put(0, &vec![7; 1 << 20])?;
    job.fence()?;
    flags.at(next)?.post(0, Atomic::Swap(1u64))?;
    let own_flag = flags.at(job.rank())?;
    job.wait_until(|| own_flag.fetch(0, Atomic::Load) == Ok(1u64));
    let mut last = [0];
    data.at(job.rank())?.get((1 << 20) - 1, &mut last)?;
    assert_eq!(last, [7]);
    job.quiet()?;
    job.world().barrier()?;
    drop(data);
    assert!(memory.iter().all(|&byte| byte == 7));
    Ok(())
}

unsafe extern "C" fn add_bytes(left: *mut u8, right: *const u8, count: usize) {
    // SAFETY: the conduit passes two arrays of `count` elements.
    (0..count).for_each(|index| unsafe { *left.add(index) += *right.add(index) });
}

fn collectives_on_private_memory(job: &Job) -> Result<()> {
    let (world, last) = (job.world(), job.size() - 1);
    for len in [0, 1, 64, 65, 65_536, 65_537] {
        let (mut sum, mut news) = (vec![1u8; len], vec![job.rank() as u8; len]);
        let (sum_buffer, news_buffer) =
            (Buffer::Private(sum.as_mut_ptr()), Buffer::Private(news.as_mut_ptr()));
        // SAFETY: both buffers hold `len` bytes.
        unsafe {
            world.reduce_all(
                sum_buffer,
                sum_buffer,
                len,
                &Reduction { element_size: 1, combine: add_bytes },
            )?;
            world.broadcast(last, news_buffer, news_buffer, len)?;
        }
        assert!(sum == vec![job.size() as u8; len] && news == vec![last as u8; len]);
    }
    assert!(matches!(job.strided_team(0, 1, job.size() + 1), Err(Error::Invalid(_))));
    Ok(())
}

/// Lengths whose halves are sent, put, or one of each.
fn long_reductions(job: &Job) -> Result<()> {
    let (rank, size) = (job.rank(), job.size());
    let join = Elementwise::in_order(|a: [u32; 2], b| if a[1] == b[0] { [a[0], b[1]] } else { [0, 0] });
    for count in [16_384, 16_385, 16_386, 32_769, 150_001] {
        let mut spans = Vec::from_iter((0..count).map(|index| [index + rank, index + rank + 1]));
        job.world().reduce_slice(&mut spans, &join)?;
        assert!(spans.into_iter().eq((0..count).map(|index| [index, index + size])), "{count}");
    }
    Ok(())
}

/// Rank 0 looks for more bytes than rank 1's segment has, and fails alone.
fn concatenation_of_other_lengths(job: &Job) -> Result<()> {
    if job.size() < 2 || job.neighbours().len() < job.size() as usize {
        return Ok(());
    }
    let (segment, mut lens) = (job.attach(4096)?, vec![100; job.size() as usize]);
    if job.rank() == 0 {
        (lens[0], lens[1]) = (70, 130);
    }
    let source = segment.at(job.rank())?.mapped().expect("it is this rank's").as_ptr().wrapping_add(3996);
    // SAFETY: the source is the last 100 bytes of the segment.
    let outcome = unsafe { job.world().concatenate(source, Buffer::Symmetric(&segment, 0), &lens) };
    assert_eq!(outcome.is_err(), job.rank() == 0);
    job.world().barrier()
}

/// Teams in orders of their own, and the collectives that need no raw pointers.
fn teams(job: &Job) -> Result<()> {
    let (world, rank, size) = (job.world(), job.rank(), job.size());
    let odds_first = world.split(Some(0), i32::from(rank % 2 == 0))?.expect("it gave a color");
    let order = Vec::from_iter((1..size).step_by(2).chain((0..size).step_by(2)));
    assert_eq!(odds_first.all_gather_slice(&[rank])?, order);
    assert_eq!(odds_first.index_of(rank), Some(odds_first.index()));

    let bytes_of = |rank: u32| vec![rank as u8; 30_000 * rank as usize];
    assert!(odds_first.all_gather(&bytes_of(rank))?.into_iter().eq(order.iter().copied().map(bytes_of)));
    let mut ends = [[rank, rank]];
    odds_first.reduce_slice(&mut ends, &Elementwise::in_order(|a: [u32; 2], b| [a[0], b[1]]))?;
    assert_eq!(ends, [[order[0], order[order.len() - 1]]]);

    let backwards = odds_first.subteam((1..size).rev())?;
    drop(odds_first);
    assert_eq!(backwards.is_some(), rank != order[0]);
    if let Some(team) = backwards {
        let mut news = [rank; 40];
        team.broadcast_slice(0, &mut news)?;
        assert_eq!(news, [order[order.len() - 1]; 40]);
    }
    assert!(matches!(world.subteam([size]), Err(Error::Invalid(_))));
    assert!(world.split(None, 0)?.is_none());
    Ok(())
}

/// Collectives that are under way go on behind a blocking one, and without their events or their team.
fn started_collectives(job: &Job) -> Result<()> {
    let team = job.world().split(Some(0), 0)?.expect("it gave a color");
    let (own, mut highest) = (job.rank(), 0u32);
    let named =
        team.start_named_barrier(if own == 0 { BarrierName::Id(-7) } else { BarrierName::Anonymous })?;
    let (source, target) = ((&raw const own).cast(), (&raw mut highest).cast());
    // SAFETY: both outlive the barrier below, which completes after the reduction.
    drop(unsafe { team.start_reduce_all(source, target, 1, Elementwise::commutative(u32::max)) }?);
    team.barrier()?;
    assert_eq!((highest, named.wait()?), (job.size() - 1, BarrierName::Id(-7)));
    for _ in 0..3 {
        drop(team.start_barrier()?);
    }
    Ok(())
}

/// Rank 0 goes on to its next call while it is owed more replies than its window holds.
fn leave_replies_behind(job: &Job, [ask, answer]: [u8; 2]) -> Result<()> {
    const REQUESTS: u32 = 15;
    let (endpoint, last, answered) = (job.endpoint(), job.size() - 1, Arc::new(AtomicU32::new(0)));
    let count = answered.clone();
    endpoint.set_handler(ask, move |token| {
        token.reply(Message::medium(answer, &[], &[0; 60_000])).unwrap();
        count.fetch_add(1, Relaxed);
    })?;
    endpoint.set_handler(answer, |token| assert_eq!(token.payload().len(), 60_000))?;
    job.world().barrier()?;
    if job.rank() == 0 {
        (0..REQUESTS).try_for_each(|_| endpoint.request(last, Message::short(ask, &[])))?;
    }
    job.wait_until(|| job.rank() != last || answered.load(Relaxed) == REQUESTS);
    Ok(())
}

fn main() -> Result<()> {
    for _ in 0..2 {
        let job = Job::join()?;
        assert!(matches!(Job::join(), Err(Error::Invalid(_))));
        segments(&job)?;
        pieces_and_arithmetic(&job)?;
        own_memory(&job)?;
        collectives_on_private_memory(&job)?;
        long_reductions(&job)?;
        concatenation_of_other_lengths(&job)?;
        assert!(matches!(job.attach(job.max_segment_size() + 4096), Err(Error::OutOfMemory(_))));
        teams(&job)?;
        started_collectives(&job)?;
        leave_replies_behind(&job, [0, 1])?;
        job.attach(8)?;
        leave_replies_behind(&job, [2, 3])?;
        job.finalize()?;
    }
    println!("ok");
    Ok(())
}
