//! Installing Culvert, compiling programs with it, and running commands under a time limit.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const TIME_LIMIT: Duration = Duration::from_secs(120);

const STRICT: [&str; 4] = ["-O2", "-Wall", "-Wextra", "-Werror"];

pub type Settings = &'static [(&'static str, &'static str)];

pub const MAPPED: Settings = &[];
pub const TCP: Settings = &[("UCX_TLS", "tcp,self")];
/// Nothing is mapped, so accesses travel in the shared-memory rings.
pub const RINGS: Settings = &[("GASNET_SUPERNODE_MAXSIZE", "1")];
/// Everything crosses a socket.
pub const NETWORK: Settings = &[("GASNET_SUPERNODE_MAXSIZE", "1"), ("UCX_TLS", "tcp,self")];
/// Pairs of PEs map each other, and reach the rest through rings.
pub const MIXED: Settings = &[("GASNET_SUPERNODE_MAXSIZE", "2")];

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A tree that was installed in one place and then moved to another, with a space in its name.
pub fn prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("jobs");
        let (installed, moved) = (scratch.join("installed"), scratch.join("moved here"));
        let _ = std::fs::remove_dir_all(&scratch);
        let mut make = Command::new("make");
        make.current_dir(checkout()).args([
            "install",
            "DESTDIR=",
            &format!("PREFIX={}", installed.display()),
        ]);
        let output = make.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        std::fs::rename(installed, &moved).unwrap();
        moved
    });
    &PREFIX
}

/// Compiles a source of the checkout, once for each `variant`. `libraries` follow the source.
fn compile_once(source: &str, variant: &str, compiler: Run, libraries: &[&OsStr]) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<String, Arc<OnceLock<PathBuf>>>>> = LazyLock::new(Mutex::default);
    let name = format!("{source}{variant}").replace('/', "-");
    let slot = BUILT.lock().unwrap().entry(name.clone()).or_default().clone();
    let build = || {
        let program = prefix().with_file_name(name);
        let compiler = compiler.arg(checkout().join(source)).args(libraries);
        compiler.arg("-o").arg(&program).finish().expect_status(0);
        program
    };
    slot.get_or_init(build).clone()
}

/// Compiles an OpenSHMEM program.
pub fn compile(source: &str, flags: &[&str]) -> PathBuf {
    compile_once(source, &flags.concat(), Run::new(prefix().join("bin/oshcc")).args(STRICT).args(flags), &[])
}

/// The words that `pkg-config` prints about the installed tree.
pub fn pkg_config(arguments: &[&str]) -> Vec<String> {
    pkg_config_in(prefix(), arguments)
}

pub fn pkg_config_in(prefix: &Path, arguments: &[&str]) -> Vec<String> {
    let directory = prefix.join("lib/pkgconfig");
    let query = Run::new("pkg-config").with(&[("PKG_CONFIG_LIBDIR", directory.to_str().unwrap())]);
    let printed = query.args(arguments).finish().expect_status(0).stdout;
    // A space within a word is escaped.
    printed.replace("\\ ", "\0").split_whitespace().map(|word| word.replace('\0', " ")).collect()
}

/// Compiles `tests/c/gasnet/NAME.c` for a variant such as `ucx-seq` or `smp-par`.
pub fn gasnet_client(name: &str, variant: &str) -> PathBuf {
    compile_client(&format!("tests/c/gasnet/{name}.c"), variant, &[])
}

pub fn compile_client(source: &str, variant: &str, options: &[&str]) -> PathBuf {
    let flags = pkg_config(&["--cflags", "--libs", &format!("gasnet-{variant}")]);
    let flags = Vec::from_iter(flags.iter().map(OsStr::new));
    compile_once(source, variant, Run::new("cc").args(STRICT).args(options), &flags)
}

/// Says that a test cannot run here. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "cannot run: {reason}");
    // Straight to the stream, since the test runner hides what passing tests print.
    let notice = format!("\nSKIPPED {}: {reason}\n", std::thread::current().name().unwrap());
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
}

/// A command in an empty directory of its own, with none of the caller's Culvert variables.
pub struct Run {
    command: Command,
    directory: TempDir,
    waits_for_ranks: bool,
}

pub fn oshrun(pes: usize) -> Run {
    Run::new(prefix().join("bin/oshrun")).args(["-n", &pes.to_string()])
}

pub fn gasnetrun(ranks: usize) -> Run {
    Run::new(prefix().join("bin/gasnetrun_ucx")).args(["-n", &ranks.to_string()])
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let (mut command, directory) = (Command::new(program), TempDir::new().unwrap());
        command.env_clear().env("PATH", format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap()));
        command.env("TMPDIR", directory.path()).current_dir(&directory);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, directory, waits_for_ranks: true }
    }

    /// For a launcher that may exit while its ranks are still dying.
    #[allow(dead_code, reason = "only tests/cluster has such launchers")]
    pub fn not_waiting_for_ranks(self) -> Self {
        Self { waits_for_ranks: false, ..self }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn shell(self, script: &str) -> Self {
        self.args(["sh", "-c", script])
    }

    pub fn with(mut self, settings: &[(&str, &str)]) -> Self {
        self.command.envs(settings.iter().copied());
        self
    }

    pub fn start(mut self) -> Running {
        Running { child: self.command.spawn().unwrap(), run: self }
    }

    pub fn finish(self) -> Outcome {
        self.start().finish()
    }
}

pub struct Running {
    pub child: Child,
    run: Run,
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > TIME_LIMIT {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

fn read_all(stream: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<String> {
    std::thread::spawn(|| stream.map_or(Ok(String::new()), std::io::read_to_string).unwrap())
}

impl Running {
    /// Waits for the first byte of output.
    pub fn once_it_prints(mut self) -> Self {
        self.child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        self
    }

    pub fn signal(self, signal: rustix::process::Signal) -> Self {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Everything that the command starts shares its directory.
    fn survivors(&self) -> usize {
        let ours = self.run.directory.path().canonicalize().ok();
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        processes.filter(|process| std::fs::read_link(process.path().join("cwd")).ok() == ours).count()
    }

    pub fn await_survivors(&self, count: usize) {
        assert!(eventually(|| self.survivors() == count), "{:?} keeps its processes", self.run.command);
    }

    /// Also checks that no process and no file is left.
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let (stdout, stderr) = (read_all(self.child.stdout.take()), read_all(self.child.stderr.take()));
        if !eventually(|| self.child.try_wait().unwrap().is_some()) {
            self.child.kill().unwrap();
            panic!("{:?} hangs", self.run.command);
        }
        let (status, command) = (self.child.wait().unwrap().code(), format!("{:?}", self.run.command));
        let ended = Instant::now();
        // A launcher that is killed cannot wait for its ranks.
        let none_left = if status.is_some() && self.run.waits_for_ranks {
            self.survivors() == 0
        } else {
            eventually(|| self.survivors() == 0)
        };
        assert!(none_left, "{command} left a process behind");
        assert_eq!(
            std::fs::read_dir(&self.run.directory).unwrap().count(),
            0,
            "{command} left a file behind"
        );
        Outcome {
            command,
            status,
            lingered: ended.elapsed(),
            stdout: stdout.join().unwrap(),
            stderr: without_foreign_noise(&stderr.join().unwrap()),
        }
    }
}

/// Open MPI's launcher warns when the ssh that it has forked calls `exec` before it has set its process group.
fn without_foreign_noise(stderr: &str) -> String {
    stderr.split_inclusive('\n').filter(|line| !line.contains("plm:rsh: Warning: setpgid(")).collect()
}

#[derive(Debug)]
pub struct Outcome {
    command: String,
    pub status: Option<i32>,
    /// How long other processes outlived the command.
    #[allow(dead_code, reason = "only tests/adversity asks")]
    pub lingered: Duration,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}\n{}", self.command, self.stderr);
        self
    }

    /// Every PE printed "ok", and nothing else was printed.
    #[track_caller]
    pub fn expect_ok_from(self, pes: usize) {
        assert!(
            self.status == Some(0) && self.stdout == "ok\n".repeat(pes) && self.stderr.is_empty(),
            "{self:#?}"
        );
    }

    /// Standard error is one message, with all these parts. Only a stuck job's has further lines, which are indented.
    #[track_caller]
    pub fn expect_message(self, status: i32, parts: &[&str]) -> Self {
        let messages = self.stderr.lines().filter(|line| !line.starts_with("  rank")).count();
        let complete = messages == 1 && parts.iter().all(|part| self.stderr.contains(part));
        assert!(self.status == Some(status) && complete, "expected {status} and {parts:?}: {self:#?}");
        self
    }

    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines = Vec::from_iter(self.stdout.lines());
        lines.sort();
        lines
    }
}
