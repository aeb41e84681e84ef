//! Git repositories on this machine, and a server for a tool that clones only over HTTP.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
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

    pub fn write<'a>(&self, file: &str, objects: impl IntoIterator<Item = &'a Value>) {
        let documents = Vec::from_iter(objects.into_iter().map(Value::to_string));
        save(
            &self.path,
            file,
            &format!("---\n{}\n", documents.join("\n---\n")),
        );
    }

    /// Commits every file, and returns the revision.
    pub fn commit(&self) -> String {
        self.git(&["add", "."]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
        self.git(&["rev-parse", "HEAD"]).trim().to_owned()
    }

    fn git(&self, arguments: &[&str]) -> String {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        run(git(&self.path).args(identity).args(arguments), "").ok()
    }
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    git
}

/// Serves each repository in `folder` under its name, for fetching.
pub fn serve(folder: PathBuf) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    mock::serve(listener, move |mut stream| {
        let Some(request) = Request::read(&stream) else {
            return;
        };
        let mut upload = git(&folder);
        upload.args([
            "upload-pack",
            "--stateless-rpc",
            request.line.split('/').nth(1).unwrap(),
        ]);
        let (content, preamble) = if request.line.starts_with("GET") {
            upload.arg("--advertise-refs");
            ("advertisement", "001e# service=git-upload-pack\n0000")
        } else {
            ("result", "")
        };
        let mut input = tempfile::NamedTempFile::new().unwrap();
        input.write_all(request.body.as_bytes()).unwrap();
        let Ok(output) = upload.stdin(input.reopen().unwrap()).output() else {
            return;
        };
        let head =
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/x-git-upload-pack";
        let _ = write!(stream, "{head}-{content}\r\n\r\n{preamble}")
            .and_then(|()| stream.write_all(&output.stdout));
    });
    address
}
