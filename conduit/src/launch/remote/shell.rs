//! The remote shell's command, and what travels to other hosts.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ucx::internal::Liveness;

use super::AGENT_OPTION;
use super::frame::Assignment;
use crate::Rank;
use crate::launch::Launch;
use crate::launch::hosts::Host;
use crate::launch::streams::Screen;

/// Variables with these beginnings travel by themselves.
const PREFIXES: [&str; 4] = ["UCX_", "GASNET_", "SHMEM_", "SMA_"];

/// They follow the user's, since OpenSSH takes the first value that it sees. A master connection that ssh left
/// behind would be killed with the job's other strays, so it may use one but not make one.
const OPENSSH_OPTIONS: [&str; 6] =
    ["-T", "-x", "-oBatchMode=yes", "-oConnectTimeout=10", "-oServerAliveCountMax=3", "-oControlMaster=no"];

/// The words of a variable, with quotes and backslashes as in a shell.
pub fn words_of(variable: &str) -> io::Result<Vec<String>> {
    let text = std::env::var_os(variable).unwrap_or_default();
    text.to_str().and_then(shlex::split).ok_or_else(|| {
        io::Error::other(format!("{variable}={text:?} is not valid: expected words whose quotes are closed"))
    })
}

pub struct Shell {
    pub program: OsString,
    options: Vec<String>,
    /// All that the other host's shell sees. Everything else goes through the connection.
    remote_command: OsString,
}

impl Shell {
    pub fn from_env(liveness: Liveness) -> io::Result<Self> {
        let whole = std::env::var_os("GASNET_SSH_CMD").filter(|text| Path::new(text).is_file());
        let mut options = if whole.is_some() { Vec::new() } else { words_of("GASNET_SSH_CMD")? };
        let program =
            whole.or_else(|| (!options.is_empty()).then(|| options.remove(0).into())).unwrap_or("ssh".into());
        options.extend(words_of("GASNET_SSH_OPTIONS")?);
        if Path::new(&program).file_name() == Some("ssh".as_ref()) {
            options.extend(OPENSSH_OPTIONS.map(String::from));
            // With that, ssh gives up after half the time that the ranks take, so that the message names the host.
            options
                .push(format!("-oServerAliveInterval={}", liveness.period().unwrap_or_default().as_secs()));
        }
        let agent = std::env::current_exe()?;
        let quoted = shlex::bytes::try_quote(agent.as_os_str().as_bytes()).map_err(io::Error::other)?;
        let remote_command =
            OsStr::from_bytes(&[b"exec ", &*quoted, b" ", AGENT_OPTION.as_bytes()].concat()).into();
        Ok(Self { program, options, remote_command })
    }

    pub fn command(&self, host: &Host) -> Command {
        let mut command = Command::new(&self.program);
        command.args(host.user.iter().flat_map(|user| ["-l", user]));
        command.args(host.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        command.args(&self.options).arg(&host.name).arg(&self.remote_command);
        command
    }
}

impl Launch {
    /// What the ranks' configuration says of silent hosts. If it is bad, they will report that.
    pub(crate) fn liveness(&self) -> Liveness {
        let mut config = ucx::Config::from_env().unwrap_or_default();
        for (name, value) in
            self.environment.iter().filter(|(name, _)| name.as_bytes().starts_with(b"UCX_TCP_KEEP"))
        {
            let _ = config.set(&name.to_string_lossy(), &value.to_string_lossy());
        }
        Liveness::new(&config)
    }

    /// The variables that ranks on other hosts get. A later one overrides an earlier one.
    pub fn travelling_variables(&self) -> Vec<(OsString, OsString)> {
        let travels = |name: &OsString| {
            self.exported.contains(name)
                || PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
        };
        std::env::vars_os()
            .filter(|(name, _)| travels(name))
            .chain(self.environment.iter().cloned())
            .collect()
    }
}

/// By the name that the user knows, since an automounter's own names may not work elsewhere.
fn working_directory() -> io::Result<PathBuf> {
    if let Some(given) = std::env::var_os("GASNET_SSH_REMOTE_PATH").filter(|text| !text.is_empty()) {
        return Ok(given.into());
    }
    let real = std::env::current_dir()?;
    let is_same =
        |named: &PathBuf| named.is_absolute() && named.canonicalize().is_ok_and(|named| named == real);
    Ok(std::env::var_os("PWD").map(PathBuf::from).filter(is_same).unwrap_or(real))
}

/// Where this process's path has a program whose name holds no directory.
pub fn find_on_path(program: &OsStr) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| !program.as_bytes().contains(&b'/'))?;
    let is_program =
        |file: &PathBuf| file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    std::env::split_paths(&path).map(|directory| directory.join(program)).find(is_program)
}

pub fn assignment(launch: &Launch, size: u32, ranks: &[Rank]) -> io::Result<Assignment> {
    Ok(Assignment {
        launch: Launch {
            program: launch.program.clone(),
            arguments: launch.arguments.clone(),
            environment: launch.travelling_variables(),
            binding: launch.binding,
            ..Launch::default()
        },
        found_at: find_on_path(&launch.program).unwrap_or_default().into(),
        directory: working_directory()?.into(),
        size,
        ranks: ranks.into(),
        screen: Screen::of_this_process(),
    })
}
