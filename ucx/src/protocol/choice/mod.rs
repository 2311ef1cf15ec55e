//! Choosing the protocol of a message by its cost. Apart from printing, all of this is pure.
//!
//! Each protocol states its cost on a [`Path`] as a straight line in the message's length. The lower
//! envelope of those lines is a table of ranges, which the `UCX_*_THRESH` variables can override.

mod cost;
mod report;
mod table;

use std::sync::{Arc, OnceLock};

use crate::config::{Config, Scheme};
use crate::logging;
use crate::memory::Layout;
pub use cost::{COMPLETION, COPY, GPU_BUS, GPU_CALL, GPU_DIRECT, Path, QUEUEING, senders_share};
pub use report::{explain, print_table};
use table::{Policy, Table};

/// What a caller knows about a send. Each has its own table of protocols.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// The message should arrive soon.
    #[default]
    Default,
    /// The buffer is wanted back at once, which favours a copy.
    FastCompletion,
    /// Many messages are in flight, which favours zero-copy.
    Multi,
}

/// What a message is to its receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// It is matched with a receive.
    Tagged,
    /// It goes to a handler.
    Active,
    /// It is part of a stream.
    Stream,
}

/// In the order in which growing messages pass through them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// One frame, which needs no queue and no request if the link has room.
    Short,
    /// Eager. Whatever the link has no room for is copied aside, so the buffer is free at once.
    Copy,
    /// Eager, from the caller's buffer for as long as that takes.
    ZeroCopy,
    Rendezvous(Scheme),
}

impl Protocol {
    const ALL: [Self; 6] = [
        Self::Short,
        Self::Copy,
        Self::ZeroCopy,
        Self::Rendezvous(Scheme::Pipelined),
        Self::Rendezvous(Scheme::Read),
        Self::Rendezvous(Scheme::Write),
    ];
}

/// What a table is for.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The kind of message.
    pub family: Family,
    /// What the caller said.
    pub hint: Hint,
    /// The kind of buffer.
    pub layout: Layout,
}

/// The tables of one path. Each is built when it is first needed.
pub struct Selector {
    path: Path,
    policy: Policy,
    prints: bool,
    tables: [[[OnceLock<Table>; Layout::COUNT]; 3]; 3],
}

impl Selector {
    pub fn table(&self, case: Case) -> &Table {
        self.tables[case.family as usize][case.hint as usize][case.layout.index()]
            .get_or_init(|| self.build(case))
    }

    /// Whether a read would be by attaching, and no variable insists on it.
    pub fn lets_receiver_choose(&self) -> bool {
        self.policy.lets_receiver_choose(&self.path)
    }

    #[cold]
    fn build(&self, case: Case) -> Table {
        let table = Table::new(&self.path, &self.policy, case);
        if self.prints {
            logging::print(&report::table(&self.path, &self.policy, case, &table));
        }
        table
    }
}

/// A worker has few different paths, however many peers it has.
pub struct Selectors {
    config: Config,
    known: Vec<Arc<Selector>>,
}

impl Selectors {
    pub fn new(config: &Config) -> Self {
        Self { config: config.clone(), known: Vec::new() }
    }

    pub fn for_path(&mut self, path: Path) -> Arc<Selector> {
        let path = path.with_gpus(&self.config);
        let index = self.known.iter().position(|known| known.path == path).unwrap_or_else(|| {
            let (policy, prints) = (Policy::new(&self.config, &path), self.config.print_protocols.is_on());
            self.known.push(Arc::new(Selector { path, policy, prints, tables: Default::default() }));
            self.known.len() - 1
        });
        self.known[index].clone()
    }
}
