//! Running the handlers of active messages, and error callbacks. The worker's lock is never held meanwhile.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;

use super::handle::Worker;
use super::message::{Delivery, Message};
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::protocol::{Batch, Class, Enclosure, Engine, Letter, Letters};

pub type Panic = Box<dyn Any + Send>;

/// The program's handler is inlined in both.
trait Handler: Send + Sync {
    /// Handles the next letter, and those after it that have this id.
    fn series(&self, id: u8, round: &mut Round<'_>);
    fn one(&self, delivery: &Delivery<'_>, letter: Letter<'_>);
}

impl<F: Fn(&Message<'_>) + Send + Sync> Handler for F {
    fn series(&self, id: u8, round: &mut Round<'_>) {
        round.handle(id, self);
    }

    fn one(&self, delivery: &Delivery<'_>, letter: Letter<'_>) {
        self(&Message::new(delivery, letter));
    }
}

pub struct Handlers([OnceLock<Box<dyn Handler>>; 256]);

/// The handling of one batch.
struct Round<'a> {
    delivery: Delivery<'a>,
    letters: Letters<'a>,
    enclosures: std::slice::Iter<'a, Enclosure>,
}

impl Round<'_> {
    #[inline(always)]
    fn handle(&mut self, id: u8, handler: &impl Fn(&Message<'_>)) {
        while let Some(letter) = self.letters.next_if(|letter| letter.id() == id) {
            match letter.has_enclosure() {
                false => handler(&Message::new(&self.delivery, letter)),
                true => Message::with_enclosure(&self.delivery, letter, self.enclosures.next(), handler),
            }
        }
    }
}

thread_local! {
    /// The class of the message that this thread is handling.
    static HANDLING: Cell<Option<Class>> = const { Cell::new(None) };
}

/// Whether this thread may handle, or wait to send, a message of this class. A request's handler may wait
/// for replies to drain, and a reply's handler for nothing, so no wait can close a cycle.
#[inline]
pub fn may_nest(class: Class) -> bool {
    matches!((HANDLING.get(), class), (None, _) | (Some(Class::Request), Class::Reply))
}

/// Whether this thread is inside a handler.
#[inline]
pub fn is_handling() -> bool {
    HANDLING.get().is_some()
}

/// Whether anything waits that this thread may run.
#[inline]
pub fn are_due(engine: &Engine) -> bool {
    [Class::Reply, Class::Request].into_iter().any(|class| engine.has_mail(class) && may_nest(class))
        || (engine.has_callbacks() && may_nest(Class::Request))
}

impl Handlers {
    pub fn new() -> Self {
        Self([const { OnceLock::new() }; 256])
    }

    pub fn set(&self, id: u8, handler: impl Fn(&Message<'_>) + Send + Sync + 'static) -> Result<()> {
        self.0[usize::from(id)]
            .set(Box::new(handler))
            .map_err(|_| Error::Invalid(format!("id {id} has a handler already")))
    }

    /// Returns the first panic, which must go on only after the whole batch, so that no other message is lost.
    #[inline(always)]
    pub fn run(&self, worker: &Worker, class: Class, batch: &Batch) -> Option<Panic> {
        let (outer, mut panic) = (HANDLING.replace(Some(class)), None);
        let (letters, enclosures) = (batch.letters(), batch.enclosures().iter());
        let mut round = Round { delivery: Delivery { worker, class }, letters, enclosures };
        while let Some(id) = round.letters.peek().map(Letter::id) {
            let Some(handler) = self.0[usize::from(id)].get() else {
                round.handle(id, &|_| drop_message(id));
                continue;
            };
            if let Err(payload) = catch_unwind(AssertUnwindSafe(|| handler.series(id, &mut round))) {
                panic.get_or_insert(payload);
            }
        }
        HANDLING.set(outer);
        panic
    }

    /// For a letter without an enclosure, on a thread that is in no handler.
    #[inline(always)]
    pub fn run_one(&self, worker: &Worker, class: Class, letter: Letter<'_>) -> Option<Panic> {
        let Some(handler) = self.0[usize::from(letter.id())].get() else {
            drop_message(letter.id());
            return None;
        };
        HANDLING.set(Some(class));
        let outcome = catch_unwind(AssertUnwindSafe(|| handler.one(&Delivery { worker, class }, letter)));
        HANDLING.set(None);
        outcome.err()
    }
}

#[cold]
fn drop_message(id: u8) {
    emit!(Error, "dropped a message with id {id}: set its handler before the worker first polls");
}

/// Runs the error callbacks that are due. They may wait for as little as a request's handler may.
pub fn run_callbacks(worker: &Worker) {
    loop {
        let Some((callback, error)) = worker.shared().engine.lock().take_callback() else { return };
        let outer = HANDLING.replace(Some(Class::Request));
        let outcome = catch_unwind(AssertUnwindSafe(|| callback(error)));
        HANDLING.set(outer);
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }
}
