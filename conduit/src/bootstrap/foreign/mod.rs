//! Starting under a launcher that is not Culvert's.
//!
//! Such a launcher is asked for little: this rank's number, the job's size, and one broadcast. That tells the
//! ranks how to reach the [`hub`], a thread of rank 0 which then stands in for Culvert's own launcher. So jobs
//! start and end by the same rules everywhere, and a program's own use of MPI is never disturbed.

mod hub;
mod mpi;
pub(super) mod pmi;
mod pmix;

use std::fmt;
use std::os::fd::OwnedFd;
use std::time::Duration;

use ucx::internal::{Liveness, NoSignals, Value};

use super::launched::Launched;
use super::settings;
use crate::Rank;
use crate::error::{Error, Result};

/// How long the ranks try to meet, once all are known to be running.
const PATIENCE: Duration = Duration::from_secs(20);

ucx::variable_table! {
    struct Settings {
        /// How the ranks find each other: auto, ssh, pmi, pmi1, pmi2, pmix, mpi or none.
        spawner: Spawner = "GASNET_UCX_SPAWNER", default "auto";
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Spawner {
    Automatic,
    /// Culvert's own launcher, or none.
    Own,
    AnyPmi,
    Pmi,
    Pmix,
    Mpi,
}

const SPAWNERS: [(&str, Spawner); 9] = [
    ("auto", Spawner::Automatic),
    ("ssh", Spawner::Own),
    ("fork", Spawner::Own),
    ("none", Spawner::Own),
    ("pmi", Spawner::AnyPmi),
    ("pmi1", Spawner::Pmi),
    ("pmi2", Spawner::Pmi),
    ("pmix", Spawner::Pmix),
    ("mpi", Spawner::Mpi),
];

impl Value for Spawner {
    fn parse(text: &str) -> Result<Self, String> {
        let known = SPAWNERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        known
            .map(|&(_, spawner)| spawner)
            .ok_or_else(|| "auto, ssh, pmi, pmi1, pmi2, pmix, mpi or none".into())
    }
}

impl fmt::Display for Spawner {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(SPAWNERS.iter().find(|(_, spawner)| spawner == self).map_or("", |(name, _)| name))
    }
}

/// A session with the launcher. Errors are text for the user.
pub trait Introducer: Send {
    /// This rank, and the job's size.
    fn place(&self) -> (Rank, u32);

    /// Collective. Returns what rank 0 passed, which is at most 1,000 bytes.
    fn broadcast(&mut self, bytes: &[u8]) -> Result<Vec<u8>, String>;

    /// Ends the session. Without this, the launcher takes the process's end for a failure.
    fn leave(&mut self);
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty())
}

/// The kind of PMI that the innermost launcher offers.
fn offered_pmi() -> Option<Spawner> {
    let has_pmi = variable("PMI_FD").or(variable("PMI_PORT")).is_some();
    match variable("PMIX_RANK") {
        // Open MPI's daemons may themselves run under another launcher.
        Some(_) if !has_pmi || variable("OMPI_COMM_WORLD_RANK").is_some() => Some(Spawner::Pmix),
        _ => has_pmi.then_some(Spawner::Pmi),
    }
}

/// This process's rank as such a launcher announces it.
pub fn announced_rank() -> Option<Rank> {
    ["PMIX_RANK", "PMI_RANK", "PMI_ID"].into_iter().find_map(variable)?.parse().ok()
}

fn open(spawner: Spawner) -> Result<Option<Box<dyn Introducer>>, String> {
    Ok(Some(match spawner {
        Spawner::Own => return Ok(None),
        Spawner::Pmi => Box::new(pmi::Session::open()?),
        Spawner::Pmix => Box::new(pmix::Session::open()?),
        Spawner::Mpi => Box::new(mpi::Session::open()?),
        Spawner::AnyPmi => return open(offered_pmi().unwrap_or(Spawner::Pmi)),
        // Where the plug-in is missing, the launcher gives the same ranks.
        Spawner::Automatic => match (mpi::is_running().then(|| open(Spawner::Mpi)), offered_pmi()) {
            (Some(Ok(session)), _) => return Ok(session),
            (_, Some(pmi)) => return open(pmi),
            (Some(Err(_)), None) if mpi::is_singleton() => return Ok(None),
            (Some(Err(problem)), None) => return Err(problem),
            (None, None) => return refuse_silent_srun().map(|()| None),
        },
    }))
}

/// Each task would take itself for a job of one.
fn refuse_silent_srun() -> Result<(), String> {
    match variable("SLURM_STEP_NUM_TASKS").filter(|tasks| tasks != "1") {
        None => Ok(()),
        Some(tasks) => Err(format!(
            "srun has started {tasks} tasks that cannot find each other; give it --mpi=pmi2 or --mpi=pmix, or set \
             GASNET_UCX_SPAWNER=none to run each as a job of one"
        )),
    }
}

fn meet(introducer: &mut dyn Introducer) -> Result<OwnedFd> {
    let ((rank, size), config) = (introducer.place(), ucx::Config::from_env()?);
    let mut broadcast = |bytes| introducer.broadcast(bytes).map_err(Error::Setup);
    if rank == 0 {
        let convener = ucx::internal::Convener::open(&config)?;
        broadcast(convener.invitation())?;
        return hub::start(convener, size, Liveness::new(&config));
    }
    let socket = ucx::internal::attend(&config, &broadcast(&[])?, rank, PATIENCE);
    socket.map_err(|error| Error::Setup(format!("cannot reach rank 0: {error}")))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Checks and reports the variable, once there is a launcher to print an error only once.
pub fn check_settings() -> Result<()> {
    settings::read::<Settings>().map(drop)
}

/// The connection to whatever launcher started this process, or `None` for a job of one.
pub fn find_any() -> Result<Option<&'static Launched>> {
    let spawner = Settings::from_env().map(|settings| settings.spawner);
    if matches!(spawner, Ok(Spawner::Automatic | Spawner::Own) | Err(_))
        && let Some(own) = Launched::find()?
    {
        return Ok(Some(own));
    }
    let spawner = spawner?;
    // The plug-in may load an MPI, which is not the program's.
    let has_mpi = mpi::is_linked();
    let opened = {
        // Threads that the launcher's library starts must not take the program's signals.
        let _inherited = (spawner != Spawner::Mpi).then(NoSignals::begin);
        open(spawner)
    };
    let Some(mut introducer) = opened.map_err(Error::Setup)? else { return Ok(None) };
    let (rank, size) = introducer.place();
    if rank >= size {
        return Err(Error::Setup(format!("the launcher calls this process rank {rank} of {size}")));
    }
    // A bad variable is reported when the ranks meet, or later.
    let liveness = Liveness::new(&ucx::Config::from_env().unwrap_or_default());
    let socket = if size > 1 { meet(&mut *introducer) } else { hub::start_alone(liveness) };
    let socket = socket.map_err(|error| Error::Setup(format!("rank {rank} on {}: {error}", host_name())))?;
    // A program that has MPI may yet need the session.
    let kept = if has_mpi {
        Some(introducer)
    } else {
        introducer.leave();
        None
    };
    Launched::connect_to_hub(socket, rank, size, kept, liveness).map(Some)
}
