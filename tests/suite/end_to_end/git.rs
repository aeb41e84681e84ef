//! Git repositories on this machine for Argo CD and Flux to sync, and a server for Flux, which clones only over HTTP.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::mock::{self, Request};
use crate::support::{run, save};

pub struct Repository {
    pub path: PathBuf,
}

impl Repository {
    pub fn init(path: PathBuf) -> Self {
        std::fs::create_dir_all(&path).unwrap();
        let repository = Self { path };
        repository.git(&["init", "-q", "--initial-branch=main"]);
        repository
    }

    /// Replaces `file` with these objects, each as a YAML document.
    pub fn write<'a>(&self, file: &str, objects: impl IntoIterator<Item = &'a Value>) {
        let documents: Vec<String> = objects.into_iter().map(Value::to_string).collect();
        let text = format!("---\n{}\n", documents.join("\n---\n"));
        save(&self.path, file, &text);
    }

    /// Commits every file, and returns the revision.
    pub fn commit(&self) -> String {
        self.git(&["add", "."]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
        self.git(&["rev-parse", "HEAD"]).trim().to_owned()
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = git_in(&self.path);
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git.args(arguments);
        run(&mut git, "").ok()
    }
}

/// git, with none of the user's own settings.
fn git_in(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder);
    git.env("GIT_CONFIG_GLOBAL", "/dev/null");
    git
}

/// Serves each repository in `folder` under its name, for fetching.
pub fn serve(folder: PathBuf) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    mock::serve(listener, move |stream| {
        // The client may hang up, and the test may have ended and removed the folder.
        let _ = answer_fetch(stream, &folder);
    });
    address
}

/// Answers one request of Git's smart HTTP protocol: a GET for the list of refs, or a POST for the objects.
fn answer_fetch(mut stream: TcpStream, folder: &Path) -> std::io::Result<()> {
    let Some(request) = Request::read(&stream) else {
        return Ok(());
    };
    let repository_name = request.line.split('/').nth(1).unwrap();
    let lists_refs = request.line.starts_with("GET");

    let mut upload_pack = git_in(folder);
    upload_pack.args(["upload-pack", "--stateless-rpc", repository_name]);
    if lists_refs {
        upload_pack.arg("--advertise-refs");
    }
    // The output is binary, so it cannot go through `run`.
    let mut input = tempfile::NamedTempFile::new()?;
    input.write_all(request.body.as_bytes())?;
    let output = upload_pack.stdin(input.reopen()?).output()?;

    let content = if lists_refs {
        "advertisement"
    } else {
        "result"
    };
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/x-git-upload-pack-{content}\r\n\r\n"
    )?;
    if lists_refs {
        write!(stream, "001e# service=git-upload-pack\n0000")?;
    }
    stream.write_all(&output.stdout)
}
