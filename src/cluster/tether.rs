//! Runs a program that cannot outlive this process, however this process ends. The `throwaway` module runs etcd and
//! kube-apiserver this way.
//!
//! A killed process runs no destructor, but the kernel closes its pipes. So the program is started by a shell that
//! reads a pipe from this process. When the pipe closes, the shell kills the program and removes its folder.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::thread::JoinHandle;

use anyhow::{Context, Result};

/// The shell's script. Its arguments are the folder and then the program's command line. The shell redirects its own
/// standard error, so that the log pipe closes when the program exits.
const SUPERVISOR_SCRIPT: &str = r#"folder=$1; shift
"$@" </dev/null &
exec 2>/dev/null
trap : HUP INT TERM
read -r _
kill -KILL $!
wait
rm -rf -- "$folder""#;

pub struct TetheredProgram {
    shell: Child,
    /// The thread that reads the program's log. It ends with the program, and gives the last line.
    log_reader: Option<JoinHandle<String>>,
}

impl TetheredProgram {
    /// The program runs in `folder`, which is removed when it ends. Of the user's environment it gets only `PATH`, so
    /// that no setting such as a proxy reaches it.
    pub fn start(
        program: &Path,
        folder: &Path,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Result<Self> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SUPERVISOR_SCRIPT, "sh"])
            .args([folder, program])
            .args(arguments)
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        command.env_clear();
        if let Some(path) = std::env::var_os("PATH") {
            command.env("PATH", path);
        }
        command.envs(variables.iter().copied());
        // The shell gets its own process group, so that it survives a signal to this process's group and cleans up.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);

        let mut shell = command.spawn().context("cannot run /bin/sh")?;
        let log = shell
            .stderr
            .take()
            .context("cannot read the program's log")?;
        let log_reader = std::thread::spawn(|| last_line(log));
        Ok(Self {
            shell,
            log_reader: Some(log_reader),
        })
    }

    pub fn last_log_line_if_ended(&mut self) -> Option<String> {
        let finished_reader = self.log_reader.take_if(|reader| reader.is_finished())?;
        finished_reader.join().ok()
    }
}

impl Drop for TetheredProgram {
    fn drop(&mut self) {
        // `wait` closes the shell's standard input, which makes the shell kill the program.
        let _ = self.shell.wait();
    }
}

fn last_line(log: ChildStderr) -> String {
    let lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
    let last = lines.filter(|line| !line.is_empty()).last();
    String::from_utf8_lossy(&last.unwrap_or_default()).into_owned()
}
