//! `ucx_perftest`: latency, bandwidth and message rate between a server and a client.

mod batch;
mod buffer;
mod catalogue;
mod control;
mod failure;
mod meeting;
mod meter;
mod options;
mod pattern;
mod plan;
mod report;
mod rounds;
mod run;
mod signals;
mod station;
mod traffic;
mod window;

use std::process::ExitCode;

use batch::Job;
use control::Control;
use failure::{Result, complain};
use options::Options;
use plan::Plan;
use report::Report;
use rounds::Role;
use rustix::thread::{CpuSet, sched_setaffinity};

const BAD_USAGE: u8 = 2;

fn main() -> ExitCode {
    let parsed = Options::parse(lexopt::Parser::from_env());
    let (jobs, options) = match parsed.and_then(|options| Ok((batch::jobs(&options)?, options))) {
        Ok(parsed) => parsed,
        Err(failure) => {
            complain(format_args!("{failure}; ucx_perftest -h lists the options"));
            return ExitCode::from(BAD_USAGE);
        }
    };
    match start(&options, &jobs) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.exit(),
    }
}

fn start(options: &Options, jobs: &[Job]) -> Result<()> {
    if options.help {
        return report::print(options::USAGE.trim_end());
    }
    pin(&options.cpus)?;
    // A bad variable should stop a server before it waits.
    let config = ucx::Config::from_env()?;
    let (control, role) = match &options.server {
        Some(host) => (Control::over(meeting::call(host, options)?)?, Role::Client),
        None if options.loopback => (Control::alone(), Role::Both),
        None => (Control::over(meeting::answer(options)?)?, Role::Server),
    };
    let outcome = match role {
        Role::Server => serve(&config, &control),
        Role::Client | Role::Both => lead(&config, &control, role, options, jobs),
    };
    outcome.and_then(|()| control.close()).map_err(|failure| control.abort(failure))
}

/// Threads that start later inherit the mask.
fn pin(cpus: &[usize]) -> Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let mut mask = CpuSet::new();
    cpus.iter().for_each(|&cpu| mask.set(cpu));
    Ok(sched_setaffinity(None, &mask).map_err(|cause| format!("cannot run on the CPUs {cpus:?}: {cause}"))?)
}

/// Runs the tests that the client names.
fn serve(config: &ucx::Config, control: &Control) -> Result<()> {
    while let Some(words) = control.next_test() {
        let plan = Plan::decode(&words).map_err(|failure| failure.within("the client's test"))?;
        report::describe(&plan)?;
        report::print(report::PLAIN_RULE)?;
        run::run(config, control, Role::Server, &plan, None)?;
    }
    Ok(())
}

fn lead(config: &ucx::Config, control: &Control, role: Role, options: &Options, jobs: &[Job]) -> Result<()> {
    if role == Role::Both && options.batch_files.is_empty() {
        report::describe(&jobs[0].plan)?;
    }
    report::heading(options)?;
    for Job { names, plan } in jobs {
        let report = Report::begin(options.style, names)?;
        control.announce_test(Some(&plan.encode()))?;
        run::run(config, control, role, plan, Some(&report))?;
    }
    control.announce_test(None)
}
