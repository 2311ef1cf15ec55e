//! Starts a GASNet client. It is installed as `gasnetrun_ucx` and as `gasnetrun_smp`.

mod delegate;
mod options;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use conduit::launch::command_line::print;
use conduit::launch::{Launch, Placement};
use options::{Command, Options};
use rustix::fs::Access;

const USAGE: &str = "\
-n COUNT [OPTION]... [--] PROGRAM [ARGUMENT]...
Runs a GASNet client.

  -n, -np COUNT     the number of ranks
  -N COUNT          the number of hosts to spread them over
  --host LIST       hosts to reach by ssh, as in a,b or a:4,b:2 (default: GASNET_SSH_SERVERS, or this one)
  --hostfile FILE   the same, with one host on each line
  -c COUNT          bind each rank to this many cores (default: 0, no binding)
  -E NAME[,NAME]... variables for ranks on other hosts, beside UCX_* and GASNET_*
  --timeout SECONDS after this long, say what the ranks wait for and end the job with status 124
  -v                show the job and its variables; twice, also each step of starting and ending
  -t                show the job, and do not run it
  -k                the same as -v, since there are no temporary files to keep
  -spawner=NAME     ssh, fork (this host only), or mpi or pmi to use another launcher
  -h, --help        print this
  -V, --version     print the version

Standard input goes to rank 0. The exit status is that of the first rank to fail.
";

fn spawner(name: &str, option: Option<&str>) -> Result<String, String> {
    let is_smp = name.ends_with("smp");
    let variable = if is_smp { "GASNET_SMP_SPAWNER" } else { "GASNET_UCX_SPAWNER" };
    let (source, spawner) = match (option, std::env::var(variable)) {
        (Some(spawner), _) => ("-spawner", spawner.to_owned()),
        (None, Ok(spawner)) if !spawner.is_empty() => (variable, spawner),
        _ => return Ok(if is_smp { "fork" } else { "ssh" }.into()),
    };
    match &*spawner.to_ascii_lowercase() {
        "auto" => Ok("ssh".into()),
        known @ ("ssh" | "fork" | "mpi" | "pmi" | "pmi1" | "pmi2" | "pmix") => Ok(known.into()),
        _ => Err(format!("{source}={spawner:?} is not valid: expected ssh, fork, mpi or pmi")),
    }
}

/// GASNet's launchers prefer the current directory to the path.
fn locate(program: OsString) -> OsString {
    let path = Path::new(&program);
    let is_here = path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    if is_here && path.components().count() == 1 { Path::new(".").join(path).into() } else { program }
}

fn run(name: &str, options: Options) -> Result<ExitCode, String> {
    let (spawner, placement) = (spawner(name, options.spawner.as_deref())?, &options.placement);
    let is_delegated = !["ssh", "fork"].contains(&&*spawner);
    let hosts = placement.hosts.filter(|&hosts| is_delegated || hosts == 1);
    if spawner != "ssh" && *placement != (Placement { hosts, ..Placement::default() }) {
        return Err(format!("the spawner {spawner} cannot choose hosts; give -spawner=ssh"));
    }
    if is_delegated && options.launch.timeout.is_some() {
        return Err(format!(
            "the spawner {spawner} has no --timeout; use its own launcher's, or -spawner=ssh"
        ));
    }
    let layout = if spawner == "ssh" { placement.lay_out(Some(options.ranks))? } else { None };
    let reports = ["GASNET_VERBOSEENV", "GASNET_SPAWN_VERBOSE"].into_iter().take(options.verbosity as usize);
    for variable in reports.filter(|variable| std::env::var_os(variable).is_none()) {
        // SAFETY: this is the only thread.
        unsafe { std::env::set_var(variable, "1") };
    }
    let is_overridden = !is_delegated && std::env::var_os("GASNET_UCX_SPAWNER").is_some();
    let launch = Launch {
        layout,
        // The option overrides the variable for the ranks too.
        environment: Vec::from_iter(is_overridden.then(|| ("GASNET_UCX_SPAWNER".into(), "ssh".into()))),
        program: locate(options.launch.program.clone()),
        ..options.launch
    };
    let delegate =
        is_delegated.then(|| delegate::command(&spawner, &launch, options.ranks, hosts)).transpose()?;
    if options.verbosity > 0 {
        let words =
            std::iter::once(&launch.program).chain(&launch.arguments).map(|word| word.to_string_lossy());
        let verb = if options.dry_run { "would run" } else { "running" };
        print(&format!(
            "{name}: {verb} {} rank(s) of: {}\n",
            options.ranks,
            Vec::from_iter(words).join(" ")
        ))?;
        launch
            .layout
            .iter()
            .filter(|layout| layout.is_spread())
            .try_for_each(|layout| print(&format!("{name}: on {layout}\n")).map(drop))?;
        delegate.iter().try_for_each(|command| print(&format!("{name}: by {command:?}\n")).map(drop))?;
    }
    match delegate {
        _ if options.dry_run => Ok(ExitCode::SUCCESS),
        None => Ok(launch.run(name)),
        Some(mut command) => {
            let cause = command.exec();
            Err(format!("cannot run {:?}: {cause}; set MPIRUN_CMD or PMIRUN_CMD", command.get_program()))
        }
    }
}

fn main() -> ExitCode {
    if let Some(status) = conduit::launch::serve_if_agent() {
        return status;
    }
    let mut words = std::env::args_os();
    let invoked = words.next().unwrap_or_default();
    let name = Path::new(&invoked).file_name().map_or("gasnetrun".into(), |name| name.to_string_lossy());
    let show = |text: String| print(&text);
    let outcome = match options::parse(words) {
        Ok(Command::Run(options)) => run(&name, *options),
        Ok(Command::Help) => show(format!("Usage: {name} {USAGE}")),
        Ok(Command::Version) => show(format!("{name} (Culvert) {}\n", env!("CARGO_PKG_VERSION"))),
        Err(problem) => Err(format!("{problem}; see {name} --help")),
    };
    outcome.unwrap_or_else(|problem| {
        eprintln!("{name}: {problem}");
        ExitCode::FAILURE
    })
}
