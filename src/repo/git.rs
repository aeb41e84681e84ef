//! Runs `git` to list and read the files of a work tree and of a commit, for `Tree` and for the `render` module. No
//! command here writes to the repository.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};

/// Git records a symbolic link with this file mode.
const LINK_MODE: &str = "120000";

/// A file or a link in a commit.
pub struct Blob {
    /// The path from the top of the repository.
    pub path: PathBuf,
    pub id: String,
    pub size: u64,
    pub is_link: bool,
}

/// The top of the work tree that holds `path`, which need not exist.
pub fn top_level(path: &Path) -> Result<PathBuf> {
    let existing_folder = path.ancestors().find(|path| path.is_dir()).unwrap_or(path);
    let top = run(existing_folder, &["rev-parse", "--show-toplevel"])?;
    Ok(Path::new(&top).canonicalize()?)
}

/// The paths, from `folder`, of what Git tracks in it. Outside a repository there are none.
pub fn tracked(folder: &Path) -> Vec<PathBuf> {
    run_for_paths(folder, &["ls-files", "-z", "--cached"]).unwrap_or_default()
}

/// The id of the commit that a branch, a tag or any other revision names.
pub fn resolve_commit(top: &Path, revision: &str) -> Result<String> {
    let commit = format!("{revision}^{{commit}}");
    run(top, &["rev-parse", "--verify", "--end-of-options", &commit])
}

/// The merge base of `HEAD` and `commit`. Returns `None` if Git finds none, as may happen in a shallow clone.
pub fn merge_base(top: &Path, commit: &str) -> Option<String> {
    run(top, &["merge-base", commit, "HEAD"]).ok()
}

/// The ids of the contents that a file has had up to `commit`, newest first. Renames are followed.
pub fn earlier_blobs(top: &Path, commit: &str, path: &Path, limit: usize) -> Result<Vec<String>> {
    let limit = format!("--max-count={limit}");
    let file = format!(":(literal){}", path.display());
    let options = [
        "log",
        "--follow",
        "--format=",
        "--raw",
        "--no-abbrev",
        "--diff-filter=d",
    ];
    let log = run(
        top,
        &[&options[..], &[&limit, commit, "--", &file]].concat(),
    )?;
    // Each line reads `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS<tab>PATH`.
    let entries = log.lines().filter(|line| line.starts_with(':'));
    let ids = entries.filter_map(|line| line.split(' ').nth(3));
    Ok(ids.map(str::to_owned).collect())
}

pub fn is_shallow(top: &Path) -> bool {
    run(top, &["rev-parse", "--is-shallow-repository"]).is_ok_and(|answer| answer == "true")
}

/// The URLs of the repository's remotes.
pub fn remotes(top: &Path) -> Vec<String> {
    let settings = run(top, &["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
    settings
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(_key, url)| url.to_owned())
        .collect()
}

pub fn blobs(top: &Path, commit: &str) -> Result<Vec<Blob>> {
    let listing = run(top, &["ls-tree", "-r", "-l", "-z", commit])?;
    Ok(listing
        .split_terminator('\0')
        .filter_map(parse_blob)
        .collect())
}

/// Parses an entry of `git ls-tree -l`, which reads `MODE TYPE ID SIZE<tab>PATH`. Returns `None` for a submodule.
fn parse_blob(entry: &str) -> Option<Blob> {
    let (details, path) = entry.split_once('\t')?;
    let details: Vec<&str> = details.split_whitespace().collect();
    let [mode, "blob", id, size] = details[..] else {
        return None;
    };
    Some(Blob {
        path: path.into(),
        id: id.to_owned(),
        size: size.parse().ok()?,
        is_link: mode == LINK_MODE,
    })
}

/// The paths at which the work tree may differ from a commit. Unlike `git diff`, `git diff-index` never writes the
/// index, and the price is that it also lists a file that was only touched.
pub fn changed_since(top: &Path, commit: &str) -> Result<Vec<PathBuf>> {
    let arguments = [
        "diff-index",
        "--name-only",
        "-z",
        "--no-renames",
        commit,
        "--",
    ];
    run_for_paths(top, &arguments)
}

/// One `git cat-file --batch` process, which reads any number of blobs.
pub struct BlobReader {
    child: Child,
    responses: BufReader<ChildStdout>,
}

impl BlobReader {
    pub fn start(top: &Path) -> Result<Self> {
        let mut child = command(top, &["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        let stdout = child.stdout.take().context("cannot talk to git")?;
        Ok(Self {
            child,
            responses: BufReader::new(stdout),
        })
    }

    pub fn read(&mut self, id: &str) -> io::Result<Vec<u8>> {
        let unreadable = || io::Error::other("git cannot read it");
        let requests = self.child.stdin.as_mut().ok_or_else(unreadable)?;
        requests.write_all(format!("{id}\n").as_bytes())?;

        // Git answers with the line `ID TYPE SIZE`, the contents and a line end, or else with the line `ID missing`.
        let mut header = String::new();
        self.responses.read_line(&mut header)?;
        let size_text = header.split_whitespace().nth(2).ok_or_else(unreadable)?;
        let size = size_text.parse().map_err(|_| unreadable())?;
        let mut bytes = vec![0; size];
        self.responses.read_exact(&mut bytes)?;
        self.responses.skip_until(b'\n')?;
        Ok(bytes)
    }
}

impl Drop for BlobReader {
    fn drop(&mut self) {
        // `wait` first closes the input of the process, which makes it exit.
        let _ = self.child.wait();
    }
}

/// Runs a command whose option `-z` makes it end each path with a zero byte.
fn run_for_paths(folder: &Path, arguments: &[&str]) -> Result<Vec<PathBuf>> {
    let output = run(folder, arguments)?;
    Ok(output.split_terminator('\0').map(PathBuf::from).collect())
}

/// Runs Git in a folder, and returns what it prints, without trailing newlines.
fn run(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = command(folder, arguments)
        .output()
        .context("cannot run git")?;
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr).trim());
    }
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.trim_end_matches('\n').to_owned())
}

/// A command for the repository that holds `folder`, even inside a Git hook, whose environment names another.
pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
    git.arg("-C").arg(folder).args(arguments);
    git
}
