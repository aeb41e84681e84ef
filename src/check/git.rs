//! Lists and reads the files of a work tree and of a commit, and writes nothing.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

/// All paths here count from the top of the repository.
pub struct Revision {
    pub top: PathBuf,
    pub commit: String,
    /// False if the histories do not meet, as in a shallow clone. The commit is then the one that was named.
    pub is_merge_base: bool,
}

pub struct Blob {
    pub path: PathBuf,
    pub id: String,
    pub size: u64,
    pub is_link: bool,
}

/// The top of the work tree that holds `folder`.
pub fn top(folder: &Path) -> Result<PathBuf> {
    Ok(Path::new(output(folder, &["rev-parse", "--show-toplevel"])?.trim_end_matches('\n')).canonicalize()?)
}

/// What is tracked, and what is new and not ignored.
pub fn work_tree(top: &Path) -> Result<Vec<PathBuf>> {
    paths(top, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
}

impl Revision {
    /// Where the checked-out commit has branched off `name`. What `name` got since then is not this change's doing.
    pub fn branch_point(top: &Path, name: &str) -> Result<Self> {
        let tip = output(top, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])?;
        let merge_base = output(top, &["merge-base", tip.trim(), "HEAD"]).ok();
        let commit = merge_base.as_ref().unwrap_or(&tip).trim().to_owned();
        Ok(Self { top: top.to_owned(), commit, is_merge_base: merge_base.is_some() })
    }

    pub fn blobs(&self) -> Result<Vec<Blob>> {
        let blob = |line: &str| {
            let (details, path) = line.split_once('\t')?;
            let [mode, "blob", id, size] = details.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            Some(Blob { path: path.into(), id: id.to_owned(), size: size.parse().ok()?, is_link: mode == "120000" })
        };
        let listing = output(&self.top, &["ls-tree", "-r", "-l", "-z", &self.commit])?;
        Ok(listing.split_terminator('\0').filter_map(blob).collect())
    }

    pub fn files_that_mention(&self, texts: &[&str]) -> Result<Vec<PathBuf>> {
        let mut grep = command(&self.top, &["grep", "--no-color", "-l", "-z", "-F"]);
        grep.args(texts.iter().flat_map(|text| ["-e", text])).args([&self.commit, "--", "*.yaml", "*.yml", "*.json"]);
        let output = grep.output().context("cannot run git")?;
        // 1 says that there is none.
        ensure!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr).trim());
        let names = String::from_utf8_lossy(&output.stdout);
        Ok(names.split('\0').filter_map(|name| Some(name.split_once(':')?.1.into())).collect())
    }

    /// What the work tree has added, changed or removed since.
    pub fn changed_files(&self) -> Result<Vec<PathBuf>> {
        // Unlike `git diff`, this never writes the index. So it also lists a file that was only touched.
        let tracked = paths(&self.top, &["diff-index", "--name-only", "-z", "--no-renames", &self.commit, "--"])?;
        Ok([tracked, paths(&self.top, &["ls-files", "-z", "--others", "--exclude-standard"])?].concat())
    }
}

fn paths(top: &Path, arguments: &[&str]) -> Result<Vec<PathBuf>> {
    Ok(output(top, arguments)?.split_terminator('\0').map(PathBuf::from).collect())
}

pub struct BlobReader {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl BlobReader {
    pub fn start(top: &Path) -> Result<Self> {
        let mut git = command(top, &["cat-file", "--batch"]);
        let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot run git")?;
        Ok(Self { answers: BufReader::new(child.stdout.take().context("cannot talk to git")?), child })
    }

    pub fn read(&mut self, id: &str) -> io::Result<Vec<u8>> {
        let missing = || io::Error::other("git cannot read it");
        self.child.stdin.as_mut().ok_or_else(missing)?.write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse().ok()).ok_or_else(missing)?;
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
    let output = command(folder, arguments).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(folder).args(arguments);
    git
}
