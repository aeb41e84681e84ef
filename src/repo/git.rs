//! Lists and reads the files of a work tree and of a commit, and writes nothing.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

pub struct Blob {
    /// From the top of the repository.
    pub path: PathBuf,
    pub id: String,
    pub size: u64,
    pub is_link: bool,
}

/// The top of the work tree that holds `path`, which need not exist.
pub fn top_level(path: &Path) -> Result<PathBuf> {
    let folder = path.ancestors().find(|path| path.is_dir()).unwrap_or(path);
    Ok(Path::new(&output(folder, &["rev-parse", "--show-toplevel"])?).canonicalize()?)
}

/// What Git tracks in a folder, as seen from there.
pub fn tracked(folder: &Path) -> Vec<PathBuf> {
    paths(folder, &["ls-files", "-z", "--cached"]).unwrap_or_default()
}

pub fn resolve_commit(top: &Path, name: &str) -> Result<String> {
    output(
        top,
        &[
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ],
    )
}

/// Where the checked-out commit has branched off `tip`. None if the histories do not meet, as in a shallow clone.
pub fn merge_base(top: &Path, tip: &str) -> Option<String> {
    output(top, &["merge-base", tip, "HEAD"]).ok()
}

pub fn is_shallow(top: &Path) -> bool {
    output(top, &["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}

pub fn remotes(top: &Path) -> Vec<String> {
    let settings =
        output(top, &["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
    settings
        .lines()
        .filter_map(|line| Some(line.split_once(' ')?.1.to_owned()))
        .collect()
}

pub fn blobs(top: &Path, commit: &str) -> Result<Vec<Blob>> {
    let blob = |line: &str| {
        let (details, path) = line.split_once('\t')?;
        let [mode, "blob", id, size] = details.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Blob {
            path: path.into(),
            id: id.to_owned(),
            size: size.parse().ok()?,
            is_link: mode == "120000",
        })
    };
    Ok(output(top, &["ls-tree", "-r", "-l", "-z", commit])?
        .split_terminator('\0')
        .filter_map(blob)
        .collect())
}

/// Unlike `git diff`, this never writes the index. So it also lists a file that was only touched.
pub fn changed_since(top: &Path, commit: &str) -> Result<Vec<PathBuf>> {
    paths(
        top,
        &[
            "diff-index",
            "--name-only",
            "-z",
            "--no-renames",
            commit,
            "--",
        ],
    )
}

fn paths(top: &Path, arguments: &[&str]) -> Result<Vec<PathBuf>> {
    Ok(output(top, arguments)?
        .split_terminator('\0')
        .map(PathBuf::from)
        .collect())
}

pub struct BlobReader {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl BlobReader {
    pub fn start(top: &Path) -> Result<Self> {
        let mut git = command(top, &["cat-file", "--batch"]);
        let mut child = git
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        Ok(Self {
            answers: BufReader::new(child.stdout.take().context("cannot talk to git")?),
            child,
        })
    }

    pub fn read(&mut self, id: &str) -> io::Result<Vec<u8>> {
        let missing = || io::Error::other("git cannot read it");
        self.child
            .stdin
            .as_mut()
            .ok_or_else(missing)?
            .write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let size = header
            .split_whitespace()
            .nth(2)
            .and_then(|size| size.parse().ok())
            .ok_or_else(missing)?;
        let mut bytes = vec![0; size];
        self.answers.read_exact(&mut bytes)?;
        self.answers.skip_until(b'\n')?;
        Ok(bytes)
    }
}

impl Drop for BlobReader {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}

fn output(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = command(folder, arguments)
        .output()
        .context("cannot run git")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout)
        .trim_end_matches('\n')
        .to_owned())
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(folder).args(arguments);
    git
}

// TRANSITION: use top_level
pub use top_level as top;
// TRANSITION: use resolve_commit
pub use resolve_commit as commit;
