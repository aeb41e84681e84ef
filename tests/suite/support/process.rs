//! Finds the programs that the tests need, and runs them: to their end with [`run`], or as a server with [`Process`].

use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::NamedTempFile;

use super::eventually;

/// The absolute path of a file in this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A program such as kubectl or etcd, which `scripts/tool` finds or installs.
pub fn tool(name: &str, version: Option<&str>) -> Command {
    // Two tests must not install the same program at once.
    static INSTALLING: Mutex<()> = Mutex::new(());

    let mut script = Command::new(repository("scripts/tool"));
    script.arg(name);
    if let Some(version) = version {
        script.arg(version);
    }
    let lock = INSTALLING.lock();
    let outcome = run(&mut script, "");
    drop(lock);
    Command::new(outcome.ok().trim())
}

/// A port that nothing listens on, and that no other test of this program gets.
pub fn free_port() -> u16 {
    // These are below the ephemeral range, so that no client's connection takes a port before its server does.
    const FIRST_PORT: u16 = 11_000;
    const PORT_COUNT: u16 = 20_000;
    // Each test program starts in its own block of ports, so that two that run at once rarely collide.
    const BLOCK_SIZE: u16 = 400;
    static HANDED_OUT: AtomicU16 = AtomicU16::new(0);

    let block = std::process::id() % u32::from(PORT_COUNT / BLOCK_SIZE);
    let start = u16::try_from(block).unwrap() * BLOCK_SIZE;
    loop {
        let offset = start + HANDED_OUT.fetch_add(1, Ordering::Relaxed);
        let port = FIRST_PORT + offset % PORT_COUNT;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or -1 if a signal ended the program.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the program succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }
}

/// Runs `command` to its end, with `input` as its standard input.
pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Outcome {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    // Another thread writes the input, since the program may fill its output pipes before it has read everything.
    let mut stdin = child.stdin.take().unwrap();
    let input = input.as_ref().to_vec();
    std::thread::spawn(move || stdin.write_all(&input));

    let output = child.wait_with_output().unwrap();
    Outcome {
        code: output.status.code().unwrap_or(-1),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// A program that runs in the background, and is killed when this is dropped.
pub struct Process {
    pub child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, None)
    }

    /// Standard error goes to `stderr` if there is one, and otherwise to the log, with standard output.
    pub fn start_with(command: &mut Command, stderr: Option<Stdio>) -> Self {
        let log = NamedTempFile::new().unwrap();
        let to_log = || Stdio::from(File::options().append(true).open(log.path()).unwrap());
        let child = command
            .stdin(Stdio::null())
            .stdout(to_log())
            .stderr(stderr.unwrap_or_else(to_log))
            .spawn()
            .unwrap();
        Self { child, log }
    }

    /// All that the program has printed so far.
    pub fn log(&self) -> String {
        let bytes = std::fs::read(self.log.path()).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until `is_ready` holds, and fails at once if the program exits first.
    #[track_caller]
    pub fn await_ready(&mut self, mut is_ready: impl FnMut() -> bool) {
        eventually("a server is ready", || {
            assert!(!self.has_exited(), "it has exited: {}", self.log());
            is_ready()
        });
    }

    /// Sends SIGTERM. The standard library can send only SIGKILL, so the shell does it.
    pub fn terminate(&self) {
        let script = format!("kill -TERM {}", self.child.id());
        run(Command::new("sh").args(["-c", &script]), "").ok();
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the process exits", || self.has_exited());
        self.child.wait().unwrap()
    }

    pub fn kill(&mut self) {
        // The program may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
