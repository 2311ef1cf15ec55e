//! This rank's means of reaching the others, shared by the job, its segments and its teams.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, fence};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ucx::internal::{Count, inquiry};
use ucx::{Config, Context, Endpoint, Worker};

use crate::Rank;
use crate::background::Background;
use crate::bootstrap::{Bootstrap, exit, fail, settings};
use crate::error::{Error, Result};
use crate::implicit::Implicit;
use crate::limits::Budget;
use crate::roster::Roster;
use crate::stall::{Awaited, Stall};
use crate::survey::Survey;

/// A sleeper on a futex wakes this often, to see whether its wait drags on. Each time takes some 30 µs from the ranks
/// that work.
const NAP: Duration = Duration::from_millis(50);
/// After so long without a message, the next may take a little longer to be handled.
const LULL: Duration = Duration::from_millis(10);

ucx::variable_table! {
    struct Settings {
        /// The most transport operations in flight that are left to a quiet.
        max_outstanding: Count<1, { 1 << 30 }> =
            "GASNET_UCX_MAX_OUTSTANDING_MSGS" | "GASNET_MXM_MAX_OUTSTANDING_MSGS", default "500";
    }
}

/// A handler that waited could wait for ever, since the messages behind its own are not handled meanwhile.
#[inline]
pub fn check_outside_handler() -> Result<()> {
    match ucx::internal::is_handling() {
        false => Ok(()),
        true => Err(Error::Invalid("a handler may only reply; leave this to the code that polls".into())),
    }
}

pub struct Ranks {
    pub own: Rank,
    pub count: u32,
    pub launcher: &'static dyn Bootstrap,
    pub roster: Roster,
    pub context: Context,
    pub worker: Worker,
    pub budget: Budget,
    pub implicit: Implicit,
    pub background: Background,
    /// Some neighbour has a segment that cannot be mapped.
    pub neighbours_use_transport: AtomicBool,
    /// All that this rank sent has arrived, and it is finalizing. Others may leave before it hears that it can.
    pub has_delivered_all: Arc<AtomicBool>,
    /// Made at first use.
    pub endpoints: Arc<[OnceLock<Endpoint>]>,
}

impl Ranks {
    /// Collective. `prepare` sets the worker's handlers.
    pub fn meet(
        launcher: &'static dyn Bootstrap,
        prepare: impl FnOnce(&Worker) -> Result<()>,
    ) -> Result<Self> {
        let (survey, mut defaults) = (Survey::take(launcher)?, Config::default());
        if survey.is_only_host {
            // There is no reason to listen on the network.
            defaults.set("UCX_SINGLE_HOST", "y")?;
        }
        let mut config = defaults.clone().with_env()?;
        settings::report(&config, &defaults)?;
        config.expect_endpoints(launcher.size() as usize);
        // Every rank would say the same.
        if launcher.rank() != 0 {
            config.set("UCX_WARN_UNUSED_ENV_VARS", "n")?;
        }
        let context = Context::on_host(config, survey.host)?;
        let worker = context.worker()?;
        prepare(&worker)?;
        let roster = Roster::gather(launcher, survey, &context, worker.address())?;
        worker.set_crowded(roster.crowded);
        let ranks = Self {
            own: launcher.rank(),
            count: launcher.size(),
            launcher,
            budget: Budget::new(launcher, &roster.on_this_host)?.pinned_by(&context),
            roster,
            context,
            worker,
            implicit: Implicit::new(settings::read::<Settings>()?.max_outstanding.0),
            background: Background::default(),
            neighbours_use_transport: AtomicBool::new(false),
            has_delivered_all: Arc::default(),
            endpoints: (0..launcher.size()).map(|_| OnceLock::new()).collect(),
        };
        // This sends nothing, but shows at start-up if the transports cannot join the job up.
        for &rank in &ranks.roster.samples {
            ranks.endpoint(rank)?;
        }
        Ok(ranks)
    }

    #[inline]
    pub fn check(&self, rank: Rank) -> Result<usize> {
        match rank < self.count {
            true => Ok(rank as usize),
            false => Err(Error::Invalid(format!(
                "there is no rank {rank}: the job has ranks 0 to {}",
                self.count - 1
            ))),
        }
    }

    #[inline]
    pub fn endpoint(&self, rank: Rank) -> Result<&Endpoint> {
        self.endpoints[self.check(rank)?].get().map_or_else(|| self.make_endpoint(rank), Ok)
    }

    #[cold]
    fn make_endpoint(&self, rank: Rank) -> Result<&Endpoint> {
        let endpoint = self.connect(&self.worker, rank)?;
        Ok(self.endpoints[rank as usize].get_or_init(|| endpoint))
    }

    /// An endpoint whose failure ends the job. The launcher sees a rank die, but not a connection fail, even within
    /// a host. A rank might wait for ever for the answer to a message that never left.
    pub fn connect(&self, from: &Worker, rank: Rank) -> Result<Endpoint> {
        let endpoint = from.connect(self.roster.address(rank)?).map_err(|error| Error::at(rank, error))?;
        let has_delivered_all = self.has_delivered_all.clone();
        endpoint.on_error_once_used(move |error| {
            if !exit::is_claimed() && !has_delivered_all.load(Ordering::Relaxed) {
                fail("network", &Error::at(rank, error));
            }
        });
        Ok(endpoint)
    }

    /// Whether every access is a load or a store.
    #[inline]
    pub fn all_mapped(&self) -> bool {
        self.roster.neighbours.len() == self.count as usize
            && !self.neighbours_use_transport.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn quiet(&self) -> Result<()> {
        fence(Ordering::SeqCst);
        if self.all_mapped() {
            return Ok(());
        }
        self.implicit.forget_all();
        self.worker.flush().map_err(|error| self.blame(error))
    }

    #[inline]
    pub fn fence(&self) -> Result<()> {
        // Mapped accesses bypass the worker, which therefore cannot hold them back.
        if self.neighbours_use_transport.load(Ordering::Relaxed) {
            return self.quiet();
        }
        self.worker.fence();
        Ok(())
    }

    /// Finds the rank behind an error that names none.
    #[cold]
    pub fn blame(&self, error: ucx::Error) -> Error {
        Self::blame_among(&self.endpoints, error)
    }

    /// The same, for the endpoints of another worker.
    #[cold]
    pub fn blame_among(endpoints: &[OnceLock<Endpoint>], error: ucx::Error) -> Error {
        let failure =
            |(rank, slot): (Rank, &OnceLock<Endpoint>)| Some(Error::at(rank, slot.get()?.status().err()?));
        (0..).zip(endpoints).find_map(failure).unwrap_or_else(|| error.into())
    }

    #[inline]
    pub fn wait_until(&self, awaited: impl Awaited, mut condition: impl FnMut() -> bool) {
        check_outside_handler().unwrap_or_else(|error| fail("wait", &error));
        let mut stall = None;
        let condition = || {
            self.background.advance();
            condition()
        };
        // Other collectives that are under way may be waiting on a board.
        let needs_message = awaited.needs_message() && self.background.is_idle();
        self.worker.wait_attended(needs_message, condition, || {
            stall.get_or_insert_with(|| self.stall()).note(&awaited)
        });
    }

    /// The start of a wait that a neighbour will end by waking a futex. False if it is time to [`sleep`](Self::sleep).
    #[inline]
    pub fn wait_awake(&self, mut condition: impl FnMut() -> bool) -> bool {
        self.worker.wait_awake(|| {
            self.background.advance();
            condition()
        })
    }

    /// Sleeps on `bell`, which must change and be woken once the condition holds. It returns early if collectives are
    /// under way. While messages come for the program's handlers it waits as any wait does, which serves them sooner.
    pub fn sleep(&self, awaited: &dyn Awaited, bell: &AtomicU32, condition: impl Fn() -> bool) {
        let (mut stall, mut is_lull) = (self.stall(), false);
        while self.background.is_idle() {
            let (before, activity) = (bell.load(Ordering::SeqCst), self.worker.activity());
            if condition() {
                break;
            }
            stall.note(awaited);
            if is_lull || !self.background.has_handlers.load(Ordering::Relaxed) {
                self.worker.sleep_on(bell, before, NAP);
                if condition() {
                    break;
                }
                self.worker.progress();
            } else if self.worker.wait_for(LULL, &condition) {
                break;
            }
            is_lull = self.worker.activity() == activity;
        }
    }

    /// See [`Job::progress`](crate::Job::progress).
    #[inline]
    pub fn progress(&self) {
        let happened = self.worker.progress();
        self.background.advance();
        if !happened {
            inquiry::answer_polling();
            if self.roster.crowded {
                ucx::internal::make_way();
            }
        }
    }

    /// Runs the handlers of what has arrived, but leaves buffered output to gather.
    #[cold]
    pub fn run_handlers(&self) {
        self.worker.progress_lazily();
        self.background.advance();
    }

    fn stall(&self) -> Stall<'_> {
        Stall::new(self.launcher, &self.worker)
    }
}
