//! Running one test, on as many threads as it asks for.

use std::sync::Barrier;
use std::thread;

use ucx::{Config, Context};

use crate::catalogue::Service;
use crate::control::Control;
use crate::failure::Result;
use crate::meter::Reading;
use crate::plan::Plan;
use crate::report::Report;
use crate::rounds::{Role, Rounds};
use crate::station::Station;
use crate::traffic::{Active, Atomics, Gets, Puts, Stream, Tagged, Traffic};

pub fn run(
    config: &Config,
    control: &Control,
    role: Role,
    plan: &Plan,
    report: Option<&Report>,
) -> Result<()> {
    let context = Context::new(config.clone())?;
    let team = Barrier::new(plan.settings.threads);
    let take_part = |thread| {
        let station =
            Station::connect(&context, control, plan, thread).unwrap_or_else(|why| control.abort(why));
        measure(&Rounds { station: &station, role, team: &team, report }, control)
    };
    let readings = thread::scope(|scope| {
        let others = Vec::from_iter((1..plan.settings.threads).map(|thread| {
            let spawned = thread::Builder::new().spawn_scoped(scope, move || take_part(thread));
            spawned.unwrap_or_else(|cause| control.abort(format!("cannot start a thread: {cause}").into()))
        }));
        let mut readings = vec![take_part(0)];
        readings.extend(others.into_iter().map(|other| other.join().expect("no thread panics")));
        readings
    });
    report.map_or(Ok(()), |report| report.conclude(&readings))
}

fn measure(rounds: &Rounds, control: &Control) -> Reading {
    /// A failure ends the process while the buffers still exist, since operations may be using them.
    fn with(traffic: Result<impl Traffic>, rounds: &Rounds, control: &Control) -> Reading {
        let mut traffic = traffic.unwrap_or_else(|failure| control.abort(failure));
        rounds.measure(&mut traffic).unwrap_or_else(|failure| control.abort(failure))
    }

    let station = rounds.station;
    match station.plan.test.service {
        Service::Tagged | Service::Synchronous => with(Ok(Tagged::new(station)), rounds, control),
        Service::Stream => with(Ok(Stream::new(station)), rounds, control),
        Service::Active => with(Active::new(station), rounds, control),
        Service::Put => with(Puts::new(station), rounds, control),
        Service::Get => with(Gets::new(station), rounds, control),
        _ if station.plan.size == size_of::<u32>() => with(Atomics::<u32>::new(station), rounds, control),
        _ => with(Atomics::<u64>::new(station), rounds, control),
    }
}
