//! Child processes: commands that run to their end, and programs that stay up.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, LazyLock},
    thread::sleep,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait::{DEADLINE, retry};

/// What would lead a program to a cluster or a proxy that no test has set up.
const AMBIENT: [&str; 7] = [
    "KUBECONFIG",
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];

static PATH: LazyLock<String> = LazyLock::new(|| {
    let tools = Command::new(repository("hack/tools")).stderr(Stdio::inherit()).output().unwrap();
    assert!(tools.status.success(), "hack/tools failed");
    format!("{}:{}", String::from_utf8(tools.stdout).unwrap().trim(), env::var("PATH").unwrap())
});

/// The absolute path of a file in the repository. One that is absolute already stays as it is.
pub fn repository(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path).display().to_string()
}

/// A command that finds kubectl and helm, and has no way to the developer's own clusters.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for name in AMBIENT {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    // With the variable unset, kubectl and kube fall back to ~/.kube/config.
    command.env("KUBECONFIG", "/dev/null").env("PATH", PATH.as_str());
    command.env("NO_COLOR", "1").env_remove("RUST_LOG");
    command
}

/// The binary under test: this build's, unless `BINDERY_UNDER_TEST` names another.
pub fn bindery() -> Command {
    command(env::var("BINDERY_UNDER_TEST").unwrap_or_else(|_| env!("CARGO_BIN_EXE_bindery").to_owned()))
}

/// The path of a file of version 0.1.0: `bindery` or `crd`.
pub fn released(name: &str) -> String {
    let built = Command::new(repository("hack/released")).stderr(Stdio::inherit()).output().unwrap();
    assert!(built.status.success(), "hack/released failed");
    format!("{}/{name}", String::from_utf8(built.stdout).unwrap().trim())
}

/// The directory with the programs of these conda-forge packages.
pub fn conda(packages: &[&str]) -> String {
    let found =
        Command::new(repository("hack/conda")).args(packages).stderr(Stdio::inherit()).output().unwrap();
    assert!(found.status.success(), "hack/conda failed");
    String::from_utf8(found.stdout).unwrap().trim().to_owned()
}

/// One of the example programs.
pub fn example(name: &str) -> Command {
    let path: PathBuf = Path::new(env!("CARGO_BIN_EXE_bindery")).with_file_name("examples").join(name);
    assert!(path.exists(), "{} is not built: run hack/test", path.display());
    command(path)
}

/// How a command ended. `code` is -1 after a signal.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.code == 0, "exit code {}:\n{}{}", self.code, self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts failure, and returns standard error.
    #[track_caller]
    pub fn failed(self) -> String {
        assert!(self.code != 0, "the command should have failed:\n{}{}", self.stdout, self.stderr);
        self.stderr
    }

    /// Asserts success, and parses standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

/// Runs a command to its end, with `input` on standard input.
#[track_caller]
pub fn run(command: &mut Command, input: &str) -> Output {
    // Files, since a pipe can fill up, or be held open by a server that the command leaves behind.
    let [stdin, stdout, stderr] = [(); 3].map(|()| NamedTempFile::new().unwrap());
    fs::write(&stdin, input).unwrap();
    command.stdin(stdin.reopen().unwrap()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
    let mut child = command.spawn().unwrap();
    let start = Instant::now();
    // Longer than `hack/clusters` waits for a server, so that its own message comes first.
    while child.try_wait().unwrap().is_none() && start.elapsed() < *DEADLINE * 4 {
        sleep(Duration::from_millis(10));
    }
    let ended = child.try_wait().unwrap().is_some();
    let _ = child.kill();
    let code = child.wait().unwrap().code().unwrap_or(-1);
    let output = Output { code, stdout: text(&stdout, 0), stderr: text(&stderr, 0) };
    assert!(ended, "{command:?} did not end: {output:#?}");
    output
}

fn text(file: &NamedTempFile, from: usize) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()[from..]).into_owned()
}

/// A program in the background, with all its output in one log. Its `World` ends it.
#[derive(Clone)]
pub struct Process(Arc<Mutex<Running>>);

struct Running {
    command: Command,
    child: Child,
    log: NamedTempFile,
    /// Where in the log the current run began.
    run_start: usize,
}

impl Process {
    pub(super) fn spawn(mut command: Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().unwrap();
        let writer = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(writer()).stderr(writer()).spawn().unwrap();
        Self(Arc::new(Mutex::new(Running { command, child, log, run_start: 0 })))
    }

    pub fn pid(&self) -> u32 {
        self.0.lock().child.id()
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.0.lock().child.try_wait().unwrap()
    }

    /// The output of every run so far.
    pub fn log(&self) -> String {
        text(&self.0.lock().log, 0)
    }

    pub(super) fn log_of_this_run(&self) -> String {
        let running = self.0.lock();
        text(&running.log, running.run_start)
    }

    pub fn signal(&self, signal: Signal) {
        let mut running = self.0.lock();
        // Once a child is reaped, its pid may be another's.
        if running.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&running.child), signal).unwrap();
        }
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.0.lock().child.wait().unwrap();
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        retry("the process to end", || self.exit_status().ok_or_else(|| "it runs".to_owned()))
    }

    /// Kills it if it runs, and starts the same command again.
    pub fn respawn(&self) {
        self.kill();
        let mut running = self.0.lock();
        running.run_start = fs::read(&running.log).unwrap().len();
        running.child = running.command.spawn().unwrap();
    }
}
