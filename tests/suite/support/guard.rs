use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Authority, Process, free_port};

/// The program under test, kept away from any cluster but the test's own. `PROGRAM_UNDER_TEST` names another build,
/// such as a release to compare with.
pub fn program() -> Command {
    let built = || env!("CARGO_BIN_EXE_gitops-guard").into();
    let mut command = Command::new(std::env::var_os("PROGRAM_UNDER_TEST").unwrap_or_else(built));
    command
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env("KUBECONFIG", "/nonexistent");
    command
}

pub struct Guard {
    pub process: Process,
    pub url: String,
    pub port: u16,
    pub admin_port: u16,
    pub authority: Authority,
    pub client: ureq::Agent,
    pub folder: TempDir,
}

impl Guard {
    pub fn start(config: &str, flags: &[&str]) -> Self {
        Self::launch(program(), config, flags, None)
    }

    pub fn launch(
        mut command: Command,
        config: &str,
        flags: &[&str],
        stderr: Option<Stdio>,
    ) -> Self {
        let (folder, authority, port, admin_port) = (
            tempfile::tempdir().unwrap(),
            Authority::new(),
            free_port(),
            free_port(),
        );
        let [certificate, key] = authority.issue(folder.path(), "127.0.0.1");
        std::fs::write(folder.path().join("config.yaml"), config).unwrap();
        command
            .args([
                "serve",
                "--listen",
                &format!("127.0.0.1:{port}"),
                "--metrics-listen",
                &format!("127.0.0.1:{admin_port}"),
            ])
            .args([
                PathBuf::from("--tls-cert"),
                certificate,
                "--tls-key".into(),
                key,
            ])
            .args([PathBuf::from("--config"), folder.path().join("config.yaml")])
            .args(flags);
        let (mut process, client) = (
            Process::start_with(&mut command, stderr),
            authority.client(),
        );
        process.await_ready(|| {
            client
                .get(format!("http://127.0.0.1:{admin_port}/readyz"))
                .call()
                .is_ok_and(|r| r.status() == 200)
        });
        Self {
            process,
            url: format!("https://127.0.0.1:{port}"),
            port,
            admin_port,
            authority,
            client,
            folder,
        }
    }

    pub fn admin(&self, path: &str) -> (u16, String) {
        let mut response = self
            .client
            .get(format!("http://127.0.0.1:{}{path}", self.admin_port))
            .call()
            .unwrap();
        (
            response.status().as_u16(),
            response.body_mut().read_to_string().unwrap(),
        )
    }

    #[track_caller]
    pub fn count(&self, prefix: &str) -> u64 {
        count(&self.admin("/metrics").1, prefix)
    }

    /// For series that appear with their first increase.
    pub fn count_if_any(&self, prefix: &str) -> Option<u64> {
        sum(&self.admin("/metrics").1, prefix)
    }

    pub fn post(&self, route: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        let mut response = self
            .client
            .post(format!("{}{route}?timeout=3s", self.url))
            .send(body.as_ref())
            .unwrap();
        (
            response.status().as_u16(),
            response
                .body_mut()
                .with_config()
                .limit(1 << 30)
                .read_to_string()
                .unwrap(),
        )
    }

    /// The `response` of the answer.
    #[track_caller]
    pub fn review(&self, route: &str, review: &impl ToString) -> Value {
        let (code, text) = self.post(route, review.to_string());
        assert_eq!(code, 200, "{text}");
        serde_json::from_str::<Value>(&text).unwrap()["response"].take()
    }

    pub fn log_lines(&self) -> Vec<Value> {
        let log = self.process.log();
        let complete = &log[..log.rfind('\n').unwrap_or(0)];
        complete
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("no JSON: {line}")))
            .collect()
    }
}

/// The sum of the whole-numbered series whose lines start with `prefix`. There must be one, so that a misspelt or
/// renamed series does not pass for 0.
#[track_caller]
pub fn count(exposition: &str, prefix: &str) -> u64 {
    let Some(sum) = sum(exposition, prefix) else {
        panic!("no series starts with {prefix}")
    };
    sum
}

pub(super) fn sum(exposition: &str, prefix: &str) -> Option<u64> {
    let series = exposition.lines().filter(|line| line.starts_with(prefix));
    series
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
        .reduce(|sum, value| sum + value)
}
