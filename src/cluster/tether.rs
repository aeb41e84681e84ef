//! A program that cannot outlive this process, however that ends.
//!
//! A killed process runs no destructor, but the kernel closes its pipes. So a shell stands between the two, and waits
//! for the end of its input.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;

use anyhow::{Context, Result};

/// The shell gives up its own standard error, so that the pipe ends when the program does.
const SHELL: &str = r#"folder=$1; shift
"$@" </dev/null &
exec 2>/dev/null
trap : HUP INT TERM
read -r _
kill -KILL $!
wait
rm -rf -- "$folder""#;

pub struct Tethered {
    shell: Child,
    last_line: Option<JoinHandle<String>>,
}

impl Tethered {
    /// It runs in `folder`, which is removed when it ends. It gets none of the user's settings, such as a proxy.
    pub fn start(
        program: &Path,
        folder: &Path,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SHELL, "sh"])
            .args([folder, program])
            .args(arguments)
            .current_dir(folder);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .envs(variables.iter().copied());
        // A signal to this process's whole group must leave the shell to clean up.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let spawned = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn();
        let mut shell = spawned.context("cannot run /bin/sh")?;
        let last_line = shell.stderr.take().map(|log| {
            let lines = BufReader::new(log)
                .split(b'\n')
                .map_while(Result::ok)
                .filter(|line| !line.is_empty());
            std::thread::spawn(|| {
                String::from_utf8_lossy(&lines.last().unwrap_or_default()).into_owned()
            })
        });
        Ok(Self { shell, last_line })
    }

    /// What it logged last, if it has ended.
    pub fn last_words(&mut self) -> Option<String> {
        self.last_line
            .take_if(|reader| reader.is_finished())?
            .join()
            .ok()
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.shell.wait();
    }
}

/// Where controller-runtime's tests would find it: in `KUBEBUILDER_ASSETS`, and else on the PATH.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::var_os("KUBEBUILDER_ASSETS")
        .map(PathBuf::from)
        .into_iter();
    // An empty entry means the working directory, which holds the pull request.
    let folders = folders
        .chain(std::env::split_paths(&path))
        .filter(|folder| !folder.as_os_str().is_empty());
    folders
        .map(|folder| folder.join(name))
        .find(|file| file.is_file())
        .and_then(|file| std::path::absolute(file).ok())
}
