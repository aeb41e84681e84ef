use std::fs::File;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant, SystemTime};

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn tool(name: &str, version: Option<&str>) -> Command {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let found = {
        let _alone = INSTALLING.lock();
        run(
            Command::new(repository("scripts/tool"))
                .arg(name)
                .args(version),
            "",
        )
    };
    Command::new(found.ok().trim())
}

/// Below the ephemeral range, so that no client's connection takes it before the server does.
pub fn free_port() -> u16 {
    static HANDED_OUT: AtomicU16 = AtomicU16::new(0);
    let base = u16::try_from(std::process::id() % 50).unwrap() * 400;
    std::iter::repeat_with(|| 11_000 + (base + HANDED_OUT.fetch_add(1, Ordering::Relaxed)) % 20_000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    assert!(
        holds_within(Duration::from_secs(90), holds),
        "gave up waiting until {what}"
    );
}

/// managedFields tells the order of two writes only if they came in different seconds.
pub fn await_next_second() {
    let second = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let start = second();
    eventually("the next second begins", || second() > start);
}

pub fn holds_within(patience: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let (deadline, mut pause) = (Instant::now() + patience, Duration::from_millis(10));
    while !holds() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(pause);
        pause = Duration::from_millis(200).min(pause * 3 / 2);
    }
    true
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Outcome {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome {
        code: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// A child that is killed when dropped.
pub struct Process {
    pub child: Child,
    log: tempfile::NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, None)
    }

    pub fn start_with(command: &mut Command, stderr: Option<Stdio>) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let output = || Stdio::from(File::options().append(true).open(log.path()).unwrap());
        let child = command
            .stdin(Stdio::null())
            .stdout(output())
            .stderr(stderr.unwrap_or_else(output))
            .spawn()
            .unwrap();
        Self { child, log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn await_ready(&mut self, mut is_ready: impl FnMut() -> bool) {
        eventually("a server is ready", || {
            assert!(
                self.child.try_wait().unwrap().is_none(),
                "it has exited: {}",
                self.log()
            );
            is_ready()
        });
    }

    pub fn terminate(&self) {
        run(
            Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]),
            "",
        )
        .ok();
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the process exits", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
