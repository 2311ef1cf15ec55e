//! Starts an OpenSHMEM program.

use std::ffi::OsString;
use std::process::ExitCode;

use conduit::launch::command_line::{CommandLine, print, split_assignment};
use conduit::launch::{Binding, Launch, Placement};

const USAGE: &str = "\
Usage: oshrun [OPTION]... PROGRAM [ARGUMENT]...
Runs an OpenSHMEM program.

  -n, -np COUNT        the number of PEs (default: one for each slot, or for each core of this host)
  -H, --host LIST      hosts to reach by ssh, as in a,b or a:4,b:2
  --hostfile FILE      the same, with one host on each line
  -N COUNT             the number of PEs on each host
  -x NAME[=VALUE]      set a variable in the PEs, or pass it on to other hosts
  -E NAME[,NAME]...    pass these on too; UCX_*, GASNET_* and SHMEM_* always are
  --bind-to core|none  give each PE a core (default: core, if there are enough)
  --tag-output         start each line of output with its rank
  --dry-run            print which PEs would run on which host, and run nothing
  --timeout SECONDS    after this long, say what the PEs wait for and end the job with status 124
  -h, --help           print this
  -V, --version        print the version

Standard input goes to PE 0. The exit status is that of the first PE to fail.
";

const USAGE_ERROR: u8 = 2;

#[derive(Debug, PartialEq)]
enum Command {
    Run { launch: Box<Launch>, placement: Placement, is_dry: bool },
    Print(String),
}

fn parse(words: impl Iterator<Item = OsString>) -> Result<Command, String> {
    let (mut line, mut is_dry) = (CommandLine::new(words), false);
    while let Some(option) = line.next_option()? {
        match &*option {
            "N" | "npernode" | "ppn" => line.placement.ranks_per_host = Some(line.count(1)?),
            "x" => match split_assignment(&line.value()?) {
                (name, _) if name.is_empty() => return Err("-x needs the name of a variable".into()),
                (name, Some(value)) => line.launch.environment.push((name.into(), value.into())),
                (name, None) => line.launch.exported.push(name.into()),
            },
            "dry-run" => is_dry = true,
            "bind-to" => {
                let parse = |text: &str| match text {
                    "core" => Some(Binding::Cores(1)),
                    "none" => Some(Binding::None),
                    _ => None,
                };
                line.launch.binding = line.parsed(parse, "core or none")?;
            }
            "tag-output" => line.launch.tag_output = true,
            "h" | "help" => return Ok(Command::Print(USAGE.into())),
            "V" | "version" => {
                return Ok(Command::Print(format!("oshrun (Culvert) {}\n", env!("CARGO_PKG_VERSION"))));
            }
            _ => return Err(line.unknown()),
        }
    }
    Ok(Command::Run { launch: Box::new(line.launch), placement: line.placement, is_dry })
}

fn run(command: Command) -> Result<ExitCode, String> {
    let print = |text: &str| print(text).unwrap_or(ExitCode::FAILURE);
    match command {
        Command::Print(text) => Ok(print(&text)),
        Command::Run { mut launch, placement, is_dry } => {
            launch.layout = placement.lay_out(launch.ranks)?;
            Ok(match (is_dry, &launch.layout) {
                (false, _) => launch.run("oshrun"),
                (true, Some(layout)) => print(&format!("{layout}\n")),
                (true, None) => print("all on this host\n"),
            })
        }
    }
}

fn main() -> ExitCode {
    if let Some(status) = conduit::launch::serve_if_agent() {
        return status;
    }
    let command =
        parse(std::env::args_os().skip(1)).map_err(|problem| format!("{problem}; see oshrun --help"));
    command.and_then(run).unwrap_or_else(|problem| {
        eprintln!("oshrun: {problem}");
        USAGE_ERROR.into()
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn parse_line(line: &str) -> Result<Command, String> {
        parse(line.split_whitespace().map(OsString::from))
    }

    #[test]
    fn options_end_at_the_program() {
        let expected = Launch {
            ranks: Some(3),
            layout: None,
            exported: vec!["HOME".into()],
            program: "./app".into(),
            arguments: vec!["-n".into(), "9".into()],
            environment: vec![("A".into(), "b=c".into()), ("E".into(), "".into())],
            binding: Binding::None,
            tag_output: true,
            timeout: Some(Duration::from_millis(1500)),
        };
        for line in [
            "-np 3 -x A=b=c -x HOME -x E= -N 2 -H a,b --bind-to none --tag-output --timeout 1.5 ./app -n 9",
            "--n=3 -x=A=b=c -x E= -E HOME -npernode 2 --host=a,b -bind-to=none -tag-output --timeout=1.5 -- ./app -n 9",
        ] {
            let placement =
                Placement { ranks_per_host: Some(2), lists: vec!["a,b".into()], ..Placement::default() };
            assert_eq!(
                parse_line(line),
                Ok(Command::Run { launch: Box::new(expected.clone()), placement, is_dry: false })
            );
        }
    }

    #[test]
    fn a_bad_option_is_named_with_its_value() {
        for (line, expected) in [
            ("-n 0 app", "-n \"0\" is not valid"),
            ("-n app", "-n \"app\" is not valid"),
            ("-np", "-np needs a value"),
            ("--bind-to socket app", "expected core or none"),
            ("--timeout -1 app", "--timeout \"-1\""),
            ("--tag-output=no app", "takes no value"),
            ("-x =1 app", "name of a variable"),
            ("--rankfile h app", "no option --rankfile"),
            ("-n 2", "no program"),
        ] {
            assert!(parse_line(line).is_err_and(|problem| problem.contains(expected)), "{line}");
        }
    }
}
