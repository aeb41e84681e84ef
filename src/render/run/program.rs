//! Starts the programs that render manifests and download charts and remote bases. Their input comes from a pull
//! request, so they run without plugins or a cluster, and within limits of time and output.

use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::files::{Files, write_to_temporary_folder};
use crate::render::failure::Failure;

const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_DOWNLOAD_BYTES: u64 = 256 << 20;
/// How often the size of a download is measured while it runs.
const MEASURING_INTERVAL: Duration = Duration::from_millis(200);

/// Helm with no plugins and no cluster, to be run in `folder`. It keeps the user's logins to registries.
pub fn helm_command(folder: &Path) -> Command {
    let mut helm = Command::new("helm");
    helm.current_dir(folder)
        .env("HELM_NO_PLUGINS", "1")
        .env("HELM_PLUGINS", folder.join("no-plugins"))
        .env("KUBECONFIG", folder.join("no-cluster"))
        .env("HELM_NAMESPACE", "default")
        .env("HELM_CACHE_HOME", folder.join("helm"))
        .env_remove("HELM_DEBUG");
    helm
}

/// Builds the kustomization in the folder `0` of `files`, with kustomize or else with the copy inside kubectl.
///
/// No flag is given, so plugins are off and each kustomization can read only the files in its own folder.
pub fn kustomize_build(files: &Files, timeout: Duration) -> Result<String, Failure> {
    let folder = write_to_temporary_folder(files)?;
    let mut result = run_kustomize("kustomize", "build", folder.path(), timeout);
    if matches!(result, Err(Failure::MissingProgram(_))) {
        result = run_kustomize("kubectl", "kustomize", folder.path(), timeout);
    }
    result.map_err(|failure| match failure {
        Failure::MissingProgram(_) => Failure::MissingProgram("kustomize or kubectl"),
        Failure::Refused { program, message } => {
            let temporary_prefix = format!("{}/", folder.path().display());
            Failure::Refused {
                program,
                message: message.replace(&temporary_prefix, ""),
            }
        }
        other => other,
    })
}

fn run_kustomize(
    program: &'static str,
    subcommand: &str,
    folder: &Path,
    timeout: Duration,
) -> Result<String, Failure> {
    let mut command = Command::new(program);
    command
        .args([subcommand, "."])
        .current_dir(folder.join("0"));
    // Clear the environment. Older versions of kustomize fill a bare name in an env file from the environment, which in
    // CI holds credentials.
    command.env_clear();
    for name in ["PATH", "HOME"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    run(&mut command, program, timeout)
}

/// Runs the program and returns what it printed. If it fails, the failure is `Refused` with the program's own message.
pub fn run(
    command: &mut Command,
    program: &'static str,
    timeout: Duration,
) -> Result<String, Failure> {
    let limits = Limits {
        timeout,
        download_folder: None,
    };
    run_within(command, program, limits)
}

/// Runs a program that downloads into `folder`, and stops it if that grows too large.
pub fn download(
    command: &mut Command,
    program: &'static str,
    timeout: Duration,
    folder: &Path,
) -> Result<(), Failure> {
    let limits = Limits {
        timeout,
        download_folder: Some(folder),
    };
    run_within(command, program, limits)?;
    limits.check_size()
}

#[derive(Clone, Copy)]
struct Limits<'a> {
    timeout: Duration,
    download_folder: Option<&'a Path>,
}

impl Limits<'_> {
    fn check_size(self) -> Result<(), Failure> {
        let Some(folder) = self.download_folder else {
            return Ok(());
        };
        let entries = ignore::WalkBuilder::new(folder)
            .standard_filters(false)
            .build();
        let sizes = entries.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len()));
        if sizes.sum::<u64>() > MAX_DOWNLOAD_BYTES {
            return Err(Failure::Unavailable("it is larger than 256 MiB".to_owned()));
        }
        Ok(())
    }
}

fn run_within(
    command: &mut Command,
    program: &'static str,
    limits: Limits,
) -> Result<String, Failure> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Failure::MissingProgram(program),
        _ => Failure::Unavailable(format!("cannot run {program}: {error}")),
    })?;
    let printed = read_output(&mut child, program, limits);
    if printed.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    let Printed { stdout, stderr } = printed?;
    if !status.success() {
        let message = error_message(&stderr, status);
        return Err(Failure::Refused { program, message });
    }
    Ok(stdout)
}

struct Printed {
    stdout: String,
    stderr: String,
}

/// Waits until the program has closed both of its streams.
fn read_output(child: &mut Child, program: &str, limits: Limits) -> Result<Printed, Failure> {
    let started = Instant::now();
    let stdout = read_in_background(child.stdout.take());
    let stderr = read_in_background(child.stderr.take());
    let wait_for = |stream: Receiver<Vec<u8>>| {
        let bytes = loop {
            match stream.recv_timeout(MEASURING_INTERVAL) {
                Ok(bytes) => break bytes,
                Err(RecvTimeoutError::Timeout) if started.elapsed() < limits.timeout => {
                    limits.check_size()?;
                }
                Err(_) => {
                    let timeout = humantime::format_duration(limits.timeout);
                    return Err(Failure::Unavailable(format!(
                        "{program} took more than {timeout} (--render-timeout)"
                    )));
                }
            }
        };
        if bytes.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(Failure::Unavailable(format!(
                "{program} printed more than 64 MiB"
            )));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Printed {
        stdout: wait_for(stdout)?,
        stderr: wait_for(stderr)?,
    })
}

/// Reads one byte more than the limit, so that the receiver can tell when the program went past it.
fn read_in_background(stream: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let Some(stream) = stream else {
            return;
        };
        let mut bytes = Vec::new();
        if stream
            .take(MAX_OUTPUT_BYTES + 1)
            .read_to_end(&mut bytes)
            .is_ok()
        {
            // After a timeout nobody is listening any more.
            let _ = sender.send(bytes);
        }
    });
    receiver
}

/// The error on one line, without the warnings before it and the advice about the program's own flags after it.
fn error_message(stderr: &str, status: ExitStatus) -> String {
    let labelled = stderr
        .split_once("Error: ")
        .or_else(|| stderr.split_once("error: "));
    let from_error = labelled.map_or(stderr, |(_warnings, error)| error);
    let error = from_error.split("Use --debug").next().unwrap_or_default();
    let words: Vec<&str> = error.split_whitespace().collect();
    if words.is_empty() {
        return status.to_string();
    }
    words.join(" ")
}
