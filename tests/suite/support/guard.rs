//! The program under test, and a running `gitops-guard serve` that a test can call without an API server.

use std::net::SocketAddr;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Authority, Process, Reply, answers_with, free_port, metrics};

/// The configuration that the chart's `profile: warn` stands for. The tests of repairs use it, because they delete and
/// doom objects on purpose.
pub const WARN_PROFILE: &str =
    "{deletions: {mode: warn, appliesTo: gitops}, trash: {enabled: false}}";

/// The program under test, kept away from any cluster but the test's own. `PROGRAM_UNDER_TEST` names another build,
/// such as a release to compare with.
pub fn program() -> Command {
    let mut command = match std::env::var_os("PROGRAM_UNDER_TEST") {
        Some(other_build) => Command::new(other_build),
        None => Command::new(env!("CARGO_BIN_EXE_gitops-guard")),
    };
    command.env_remove("KUBERNETES_SERVICE_HOST");
    command.env("KUBECONFIG", "/nonexistent");
    command
}

pub struct Guard {
    pub process: Process,
    /// The address of the webhook, which ends in `port`.
    pub url: String,
    pub port: u16,
    /// The port of the metrics and the health checks.
    pub admin_port: u16,
    pub authority: Authority,
    pub client: ureq::Agent,
    /// This holds `config.yaml` and the certificate, which a test can replace while the guard runs.
    pub folder: TempDir,
}

impl Guard {
    pub fn start(config: &str, flags: &[&str]) -> Self {
        Self::launch(program(), config, flags, None)
    }

    /// As [`Self::start`], for a test that prepares the command itself or takes the guard's standard error.
    pub fn launch(
        mut command: Command,
        config: &str,
        flags: &[&str],
        stderr: Option<Stdio>,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let authority = Authority::new();
        let tls = authority.certify(folder.path(), "127.0.0.1");
        let config_file = folder.path().join("config.yaml");
        std::fs::write(&config_file, config).unwrap();
        let webhook = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let admin = SocketAddr::from(([127, 0, 0, 1], free_port()));

        command.arg("serve");
        command.arg("--listen").arg(webhook.to_string());
        command.arg("--metrics-listen").arg(admin.to_string());
        command.arg("--tls-cert").arg(tls.certificate);
        command.arg("--tls-key").arg(tls.key);
        command.arg("--config").arg(config_file);
        command.args(flags);
        let mut process = Process::start_with(&mut command, stderr);
        process.await_ready(|| answers_with(admin, "/readyz", 200));
        Self {
            process,
            url: format!("https://{webhook}"),
            port: webhook.port(),
            admin_port: admin.port(),
            client: authority.client(),
            authority,
            folder,
        }
    }

    /// Gets `path` from the admin port.
    pub fn get(&self, path: &str) -> Reply {
        let url = format!("http://127.0.0.1:{}{path}", self.admin_port);
        let response = self.client.get(url).call().unwrap();
        Reply::read(response).unwrap()
    }

    pub fn metrics(&self) -> String {
        self.get("/metrics").body
    }

    /// The sum of the metric series that start with `prefix`. Panics if there is none.
    #[track_caller]
    pub fn count(&self, prefix: &str) -> u64 {
        metrics::count(&self.metrics(), prefix)
    }

    /// As [`Self::count`], for series that appear only with their first increase.
    pub fn count_if_any(&self, prefix: &str) -> Option<u64> {
        metrics::count_if_any(&self.metrics(), prefix)
    }

    /// Posts any bytes to a route of the webhook, with the timeout that an API server would add.
    pub fn send(&self, route: &str, body: impl AsRef<[u8]>) -> Reply {
        let url = format!("{}{route}?timeout=3s", self.url);
        let response = self.client.post(url).send(body.as_ref()).unwrap();
        Reply::read(response).unwrap()
    }

    /// Posts an `AdmissionReview`, and returns the `response` of the answer.
    #[track_caller]
    pub fn review(&self, route: &str, review: &impl ToString) -> Value {
        let reply = self.send(route, review.to_string());
        assert_eq!(reply.code, 200, "{}", reply.body);
        let mut answer: Value = serde_json::from_str(&reply.body).unwrap();
        answer["response"].take()
    }

    /// The log so far, each line of which must be JSON.
    pub fn log_lines(&self) -> Vec<Value> {
        let log = self.process.log();
        // The guard may be in the middle of writing the last line.
        let complete = &log[..log.rfind('\n').unwrap_or(0)];
        complete
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("no JSON: {line}")))
            .collect()
    }
}
