//! Running the handlers of active messages. The worker's lock is never held meanwhile.

use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;

use super::endpoint::Endpoint;
use super::handle::Worker;
use crate::error::{Error, Result};
use crate::logging::emit;
use crate::protocol::{Batch, Class, Letter};

type Handler = Box<dyn Fn(&Message<'_>) + Send + Sync>;

pub struct Handlers([OnceLock<Handler>; 256]);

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

impl Handlers {
    pub fn new() -> Self {
        Self([const { OnceLock::new() }; 256])
    }

    pub fn set(&self, id: u8, handler: Handler) -> Result<()> {
        self.0[usize::from(id)]
            .set(handler)
            .map_err(|_| Error::Invalid(format!("id {id} has a handler already")))
    }

    /// A handler's panic goes on only after the whole batch, so that no other message is lost.
    pub fn run(&self, worker: &Worker, class: Class, batch: Batch) {
        let (outer, mut panic) = (HANDLING.replace(Some(class)), None);
        for letter in batch.letters() {
            let id = letter.head.id;
            let Some(handler) = self.0[usize::from(id)].get() else {
                emit!(Error, "dropped a message with id {id}: set its handler before the worker first polls");
                continue;
            };
            let message = Message { worker, class, letter };
            panic = panic.or(catch_unwind(AssertUnwindSafe(|| handler(&message))).err());
        }
        HANDLING.set(outer);
        let mut engine = worker.shared().engine.lock();
        engine.handled(class, batch);
        worker.shared().note_activity();
        drop(engine);
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

/// An active message, as its handler sees it.
pub struct Message<'a> {
    worker: &'a Worker,
    class: Class,
    letter: Letter<'a>,
}

impl Message<'_> {
    /// The header, as it was sent.
    pub fn header(&self) -> &[u8] {
        self.letter.header
    }

    /// The payload, as it was sent. It is aligned to 8 bytes.
    pub fn payload(&self) -> &[u8] {
        self.letter.payload
    }

    /// An endpoint to the worker that sent the message.
    pub fn sender(&self) -> Endpoint {
        Endpoint::retain(self.worker, self.letter.from)
    }

    /// Sends a message back. Replies have credit of their own, so this may wait but cannot deadlock.
    /// A reply cannot be replied to.
    pub fn reply(&self, id: u8, header: &[u8], payload: &[u8]) -> Result<()> {
        match self.class {
            Class::Request => self.worker.send(self.letter.from, Class::Reply, id, header, payload),
            Class::Reply => {
                Err(Error::Invalid("a reply cannot be replied to; send to its sender instead".into()))
            }
        }
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "Message(id {}, {} + {} bytes)",
            self.letter.head.id,
            self.header().len(),
            self.payload().len()
        )
    }
}
