//! Runs a program within limits of time and output.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::render::failure::Failure;

const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// What it printed. If it fails, the failure is `Refused` with its own words; if it is not installed, `MissingProgram`.
pub fn output(
    command: &mut Command,
    name: &'static str,
    limit: Duration,
) -> Result<String, Failure> {
    let spawned = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = spawned.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Failure::MissingProgram(name),
        _ => Failure::Unavailable(format!("cannot run {name}: {error}")),
    })?;
    let started = Instant::now();
    let streams = [collect(child.stdout.take()), collect(child.stderr.take())];
    let finish = |stream: &Receiver<Vec<u8>>| match stream
        .recv_timeout(limit.saturating_sub(started.elapsed()))
    {
        Ok(bytes) if bytes.len() as u64 <= MAX_OUTPUT_BYTES => {
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        }
        Ok(_) => Err(format!("{name} printed more than 64 MiB")),
        Err(_) => Err(format!(
            "{name} took more than {} (--render-timeout)",
            humantime::format_duration(limit)
        )),
    };
    let printed = finish(&streams[0]).and_then(|stdout| Ok((stdout, finish(&streams[1])?)));
    if printed.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    let (stdout, stderr) = printed.map_err(Failure::Unavailable)?;
    if status.success() {
        return Ok(stdout);
    }
    // Warnings come first, and advice about the program's own flags last.
    let start = stderr
        .find("Error: ")
        .or_else(|| stderr.find("error: "))
        .map_or(0, |at| at + "Error: ".len());
    let words: Vec<_> = stderr[start..]
        .split("Use --debug")
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .collect();
    let said = if words.is_empty() {
        status.to_string()
    } else {
        words.join(" ")
    };
    Err(Failure::Refused {
        program: name,
        said,
    })
}

fn collect(stream: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(stream) = stream
            && stream
                .take(MAX_OUTPUT_BYTES + 1)
                .read_to_end(&mut bytes)
                .is_ok()
        {
            let _ = sender.send(bytes);
        }
    });
    receiver
}

/// Helm with no plugins and no cluster. It keeps the user's logins to registries.
pub fn helm(scratch: &std::path::Path) -> Command {
    let mut helm = Command::new("helm");
    helm.env("HELM_NO_PLUGINS", "1")
        .env("HELM_PLUGINS", scratch.join("no-plugins"));
    helm.env("KUBECONFIG", scratch.join("no-cluster"))
        .env_remove("HELM_DEBUG")
        .env("HELM_NAMESPACE", "default");
    helm.env("HELM_CACHE_HOME", scratch.join("helm"))
        .current_dir(scratch);
    helm
}
