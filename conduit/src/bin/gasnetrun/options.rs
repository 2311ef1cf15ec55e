//! The command line.

use std::ffi::OsString;

use conduit::launch::command_line::CommandLine;
use conduit::launch::{Binding, Launch, Placement};

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub ranks: u32,
    pub launch: Launch,
    pub placement: Placement,
    pub verbosity: u32,
    pub dry_run: bool,
    pub spawner: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Command {
    Run(Box<Options>),
    Help,
    Version,
}

pub fn parse(words: impl Iterator<Item = OsString>) -> Result<Command, String> {
    let (mut line, mut options, mut keep) = (CommandLine::new(words), Options::default(), false);
    line.launch.binding = Binding::None;
    while let Some(option) = line.next_option()? {
        match &*option {
            "N" => line.placement.hosts = Some(line.count(1)?),
            "c" => {
                line.launch.binding =
                    Some(line.count(0)?).filter(|&each| each > 0).map_or(Binding::None, Binding::Cores)
            }
            "spawner" => options.spawner = Some(line.text()?),
            "v" => options.verbosity += 1,
            "t" => options.dry_run = true,
            "k" => keep = true,
            "h" | "help" => return Ok(Command::Help),
            "V" | "version" => return Ok(Command::Version),
            _ => return Err(line.unknown()),
        }
    }
    options.ranks = line.launch.ranks.ok_or("-n is missing: give the number of ranks")?;
    options.verbosity = options.verbosity.max((options.dry_run || keep).into());
    Ok(Command::Run(Box::new(Options { launch: line.launch, placement: line.placement, ..options })))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_line(line: &str) -> Result<Command, String> {
        parse(line.split_whitespace().map(OsString::from))
    }

    #[test]
    fn options_end_at_the_program() {
        let expected = Ok(Command::Run(Box::new(Options {
            ranks: 12,
            placement: Placement { hosts: Some(1), lists: vec!["n1:2".into()], ..Placement::default() },
            launch: Launch {
                ranks: Some(12),
                exported: vec!["A".into(), "B".into()],
                binding: Binding::Cores(2),
                program: "./app".into(),
                arguments: vec!["-n".into(), "9".into()],
                ..Launch::default()
            },
            verbosity: 1,
            dry_run: false,
            spawner: Some("ssh".into()),
        })));
        assert_eq!(parse_line("-n 12 -N 1 -c 2 -E A,B --host n1:2 -v -spawner=ssh ./app -n 9"), expected);
        assert_eq!(
            parse_line("-np12 -N1 -c0 -c2 -E A -E B --host=n1:2 -k -spawner=ssh -- ./app -n 9"),
            expected
        );
    }

    #[test]
    fn a_bad_option_is_named_with_its_value() {
        for (line, expected) in [
            ("-n 0 app", "-n \"0\" is not valid"),
            ("-n2 -N0 app", "-N \"0\" is not valid"),
            ("-n2 -c -1 app", "-c \"-1\" is not valid"),
            ("-n2 -E", "-E needs a value"),
            ("-n2 -v2 app", "no option -v2"),
            ("app", "-n is missing"),
            ("-n 2 --", "no program"),
        ] {
            assert!(parse_line(line).is_err_and(|problem| problem.contains(expected)), "{line}");
        }
    }
}
