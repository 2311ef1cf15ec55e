//! One member's place in a team. Its collectives take turns, in the order of their starts.

use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, Waker};

use ucx::internal::{BiasedLock, Uninheritable, withhold_object};

use super::board::Board;
use super::board_space::BoardSpace;
use super::members::{Groups, Members};
use super::post_office::PostOffice;
use super::signature::{Kind, Signature};
use super::waiting::{self, InCollective};
use crate::bootstrap::fail;
use crate::error::Result;
use crate::event::{Event, Underway};
use crate::ranks::{Ranks, check_outside_handler};

/// What a message calls a collective that fails while nobody waits for it.
const UNAWAITED: &str = "non-blocking collective";

/// The seats that may have collectives in their queues.
type Agenda = BiasedLock<VecDeque<Weak<Seat>>>;

/// What all teams of a job share.
pub struct Commons {
    pub(super) office: PostOffice,
    pub(super) boards: BoardSpace,
    agenda: Arc<Agenda>,
    names_given: AtomicU32,
}

impl Commons {
    /// Collective.
    pub fn new(ranks: &Arc<Ranks>, office: PostOffice) -> Result<Self> {
        let agenda = Arc::new(Agenda::new(VecDeque::new()));
        let theirs = agenda.clone();
        ranks.background.step.get_or_init(|| Box::new(move || advance_all(&theirs)));
        Ok(Self { office, boards: BoardSpace::new(ranks)?, agenda, names_given: AtomicU32::new(0) })
    }

    /// A number that this rank has given to no other team.
    pub fn next_name(&self) -> u32 {
        self.names_given.fetch_add(1, Relaxed)
    }
}

fn advance_all(agenda: &Agenda) {
    let count = agenda.lock().len();
    for _ in 0..count {
        let next = agenda.lock().pop_front();
        if let Some(seat) = next.as_ref().and_then(Weak::upgrade) {
            seat.advance();
        }
    }
}

pub struct Seat {
    /// Found at the first collective. It comes first, so that its board is dropped while that is still mapped.
    pub(super) layout: OnceLock<Layout>,
    pub commons: Arc<Commons>,
    pub members: Members,
    pub index: usize,
    /// Never held while a collective runs. A mutex would add half again to a barrier between neighbours.
    queue: BiasedLock<Queue>,
    /// The number of the turn that has come.
    current: AtomicU64,
    /// Whoever polls the current collective wants to wait for its end.
    pub(super) may_block: AtomicBool,
    /// The collectives since the last barrier in which some member waited for nobody.
    pub(super) ahead: AtomicU32,
}

pub struct Layout {
    pub groups: Groups,
    /// That of this member's group.
    pub board: Option<Board>,
}

#[derive(Default)]
struct Queue {
    turns_taken: u64,
    /// A thread takes the first out while it polls that.
    tasks: VecDeque<Task>,
    is_on_agenda: bool,
}

struct Task {
    turn: Turn,
    steps: Steps,
}

enum Steps {
    Any(Pin<Box<dyn Future<Output = Result<()>> + Send>>),
    /// What is left once the board's last barrier is over, and the seat, which must last until then.
    Reading(Box<dyn Fn(&Board) + Send>, Arc<Seat>),
}

/// A collective's place in its team's order. It must be run or started.
#[derive(Clone, Copy)]
#[must_use]
pub struct Turn {
    pub(super) number: u64,
    pub(super) signature: Signature,
}

/// How far a barrier has come without running as a collective.
pub enum Arrival<'a> {
    Last,
    Early(&'a Board, u64),
    /// The barrier needs messages, or has to wait for other collectives.
    NotYet,
}

/// A child's arrival at a barrier would count as its parent's.
impl Uninheritable for Seat {
    fn disinherit(&self) {
        self.queue.forbid();
    }
}

impl Seat {
    pub fn new(commons: &Arc<Commons>, members: Members, index: usize) -> Arc<Self> {
        let seat = Arc::new(Self {
            layout: OnceLock::new(),
            commons: commons.clone(),
            members,
            index,
            queue: BiasedLock::new(Queue::default()),
            current: AtomicU64::new(0),
            may_block: AtomicBool::new(false),
            ahead: AtomicU32::new(0),
        });
        waiting::enrol(&seat);
        withhold_object(Arc::<Self>::downgrade(&seat));
        seat
    }

    #[inline]
    pub fn ranks(&self) -> &Arc<Ranks> {
        &self.commons.boards.segment.ranks
    }

    /// The board, if all members are on it.
    #[inline]
    pub(super) fn sole_board(&self) -> Option<&Board> {
        self.layout.get()?.board.as_ref().filter(|board| board.size == self.members.size())
    }

    pub(super) fn turns_ended(&self) -> u64 {
        self.current.load(Acquire)
    }

    pub fn turns_taken(&self) -> u64 {
        self.queue.lock().turns_taken
    }

    /// The same, for a thread that is not the program's.
    pub(super) fn turns_seen_taken(&self) -> u64 {
        self.queue.try_visit().map_or_else(|| self.turns_ended(), |queue| queue.turns_taken)
    }

    #[inline(always)]
    pub fn take_turn(&self, signature: Signature) -> Result<Turn> {
        // The flag spares programs without handlers a thread-local.
        if self.ranks().background.has_handlers.load(Relaxed) {
            check_outside_handler()?;
        }
        let mut queue = self.queue.lock();
        queue.turns_taken += 1;
        Ok(Turn { number: queue.turns_taken - 1, signature })
    }

    #[inline]
    fn has_reached(&self, number: u64) -> bool {
        self.current.load(Acquire) >= number
    }

    #[inline]
    pub(super) fn end(&self, turn: Turn) {
        self.current.store(turn.number + 1, Release);
    }

    /// The board of the whole team, if it is this turn's to use now.
    #[inline(always)]
    pub(super) fn free_board(&self, turn: Turn) -> Option<&Board> {
        let board = self.sole_board()?;
        (self.has_reached(turn.number) && board.is_over(board.last_entered())).then_some(board)
    }

    /// A barrier on a board needs nothing more of a member that has arrived, so its turn ends there.
    #[inline(always)]
    pub fn arrive_at_once(&self, turn: Turn) -> Result<Arrival<'_>> {
        let board = self.ranks().roster.barrier.uses_board().then(|| self.free_board(turn)).flatten();
        let Some(board) = board else { return Ok(Arrival::NotYet) };
        let barrier = board.arrive(Signature::rootless(Kind::Barrier, 0));
        self.end(turn);
        Ok(barrier?.map_or(Arrival::Last, |barrier| Arrival::Early(board, barrier)))
    }

    /// Waits for the end of a barrier after an early arrival.
    #[inline]
    pub fn wait_on(&self, board: &Board, barrier: u64) {
        board.wait(self.ranks(), || InCollective::after_arrival(self), barrier);
    }

    /// The event of the same.
    pub fn event_on_board(self: &Arc<Self>, barrier: u64) -> Event {
        Event::of(OnBoard { seat: self.clone(), barrier })
    }

    /// Runs a collective to its end, after those before it.
    #[inline(always)]
    pub fn run<T>(&self, turn: Turn, steps: impl Future<Output = Result<T>>) -> Result<T> {
        if !self.has_reached(turn.number) {
            self.run_until(turn.number, None)?;
        }
        self.finish(turn, pin!(steps))
    }

    /// Like [`run`](Self::run) for the first steps of a collective. Its turn goes on, unless they fail.
    pub(super) fn begin<T>(&self, turn: Turn, steps: impl Future<Output = Result<T>>) -> Result<T> {
        self.run_until(turn.number, None)?;
        self.block_on(pin!(steps)).inspect_err(|_| self.end(turn))
    }

    /// Takes a collective as far as it goes without waiting, and leaves the rest to the background.
    pub fn start(
        self: &Arc<Self>,
        turn: Turn,
        steps: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<Event> {
        let mut task = Task { turn, steps: Steps::Any(Box::pin(steps)) };
        if self.has_reached(turn.number)
            && let Some(outcome) = self.try_finish(&mut task)
        {
            return outcome.map(|()| Event::COMPLETE);
        }
        Ok(self.queue_up(task))
    }

    /// For a collective that has arrived at the team's board: leaves the reading of the notes to the background.
    pub(super) fn leave(self: &Arc<Self>, turn: Turn, read: impl Fn(&Board) + Send + 'static) -> Event {
        self.queue_up(Task { turn, steps: Steps::Reading(Box::new(read), self.clone()) })
    }

    fn queue_up(self: &Arc<Self>, task: Task) -> Event {
        let number = task.turn.number;
        self.ranks().background.underway.fetch_add(1, Relaxed);
        self.enqueue(Some(task));
        Event::of(Queued { seat: self.clone(), number })
    }

    #[inline(always)]
    fn poll<F: Future + ?Sized>(&self, steps: Pin<&mut F>, may_block: bool) -> Poll<F::Output> {
        self.may_block.store(may_block, Relaxed);
        steps.poll(&mut Context::from_waker(Waker::noop()))
    }

    #[inline(always)]
    fn block_on<F: Future + ?Sized>(&self, steps: Pin<&mut F>) -> F::Output {
        match self.poll(steps, true) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => unreachable!("a collective that may block waits by itself"),
        }
    }

    #[inline(always)]
    fn finish<F: Future + ?Sized>(&self, turn: Turn, steps: Pin<&mut F>) -> F::Output {
        let outcome = self.block_on(steps);
        self.end(turn);
        outcome
    }

    /// The outcome, if the task ends without waiting.
    fn try_finish(&self, task: &mut Task) -> Option<Result<()>> {
        let outcome = match &mut task.steps {
            Steps::Any(steps) => self.poll(steps.as_mut(), false),
            Steps::Reading(read, _) => {
                let board = self.entered_board();
                board.is_over(board.last_entered()).then(|| read(board))?;
                Poll::Ready(Ok(()))
            }
        };
        let Poll::Ready(outcome) = outcome else { return None };
        self.end(task.turn);
        Some(outcome)
    }

    fn finish_task(&self, Task { turn, steps }: Task) -> Result<()> {
        match steps {
            Steps::Any(mut steps) => self.finish(turn, steps.as_mut()),
            Steps::Reading(read, seat) => {
                // The others wait for whatever comes after the barrier.
                drop(seat);
                let board = self.entered_board();
                board.wait(self.ranks(), || InCollective::of(self, turn), board.last_entered());
                read(board);
                self.end(turn);
                Ok(())
            }
        }
    }

    fn entered_board(&self) -> &Board {
        self.sole_board().expect("the collective began on it")
    }

    /// Runs the collectives before the turn with this number, or waits while another thread does. Only the
    /// `awaited` one has a caller to give its error to.
    fn run_until(&self, number: u64, awaited: Option<u64>) -> Result<()> {
        let ranks = self.ranks();
        while !self.has_reached(number) {
            let mut due = self.take_due_before(number);
            if due.is_none() {
                let awaited = || "waiting for a collective that another thread is in".to_owned();
                ranks.wait_until(awaited, || {
                    due = self.take_due_before(number);
                    due.is_some() || self.has_reached(number)
                });
            }
            if let Some(task) = due {
                ranks.background.underway.fetch_sub(1, Relaxed);
                let is_awaited = awaited == Some(task.turn.number);
                match self.finish_task(task) {
                    Err(error) if !is_awaited => fail(UNAWAITED, &error),
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    fn take_due_before(&self, number: u64) -> Option<Task> {
        let mut queue = self.queue.lock();
        let first = queue.tasks.front()?.turn.number;
        (first < number && self.has_reached(first)).then(|| queue.tasks.pop_front())?
    }

    /// Adds the task, if there is one, and sees to it that the background comes back for the queue.
    fn enqueue(self: &Arc<Self>, task: Option<Task>) {
        let mut queue = self.queue.lock();
        if let Some(task) = task {
            let position = queue.tasks.partition_point(|other| other.turn.number < task.turn.number);
            queue.tasks.insert(position, task);
        }
        if !queue.tasks.is_empty() && !std::mem::replace(&mut queue.is_on_agenda, true) {
            let mut agenda = self.commons.agenda.lock();
            // Only the background takes seats off, and a program that always waits at once never runs it.
            if agenda.len() == agenda.capacity() {
                agenda.retain(|seat| seat.strong_count() > 0);
            }
            agenda.push_back(Arc::downgrade(self));
        }
    }

    /// For a seat that has just been taken off the agenda.
    fn advance(self: &Arc<Self>) {
        self.queue.lock().is_on_agenda = false;
        while let Some(mut task) = self.take_due_before(u64::MAX) {
            let Some(outcome) = self.try_finish(&mut task) else {
                return self.enqueue(Some(task));
            };
            // The program may be waiting for something else, which would then never come.
            outcome.unwrap_or_else(|error| fail(UNAWAITED, &error));
            self.ranks().background.underway.fetch_sub(1, Relaxed);
        }
        self.enqueue(None);
    }

    /// Makes progress once, unless `is_complete` holds already.
    fn test(&self, is_complete: impl Fn() -> bool) -> bool {
        if !is_complete() {
            self.ranks().progress();
        }
        is_complete()
    }
}

struct Queued {
    seat: Arc<Seat>,
    number: u64,
}

impl Underway for Queued {
    fn test(&mut self) -> Result<bool> {
        Ok(self.seat.test(|| self.seat.has_reached(self.number + 1)))
    }

    fn wait(self: Box<Self>) -> Result<()> {
        // The box is freed before the wait, where that delays nobody.
        let Self { seat, number } = { *{ self } };
        check_outside_handler()?;
        seat.run_until(number + 1, Some(number))
    }
}

struct OnBoard {
    seat: Arc<Seat>,
    barrier: u64,
}

impl Underway for OnBoard {
    fn test(&mut self) -> Result<bool> {
        Ok(self.seat.test(|| self.seat.entered_board().is_over(self.barrier)))
    }

    fn wait(self: Box<Self>) -> Result<()> {
        let this = { *{ self } };
        this.seat.wait_on(this.seat.entered_board(), this.barrier);
        Ok(())
    }
}
