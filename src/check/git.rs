//! Reads manifests from an earlier Git revision.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::manifest::has_manifest_extension;

/// Hands `visit` what `paths` held at `revision`, each file with its place under the path that was named.
pub fn visit_files(revision: &str, paths: &[PathBuf], mut visit: impl FnMut(&Path, &mut dyn Read)) -> Result<()> {
    ensure!(
        !paths.is_empty() && paths.iter().all(|path| path != Path::new("-")),
        "--git-base needs files or folders; use --against with standard input"
    );
    let mut seen = std::collections::HashSet::new();
    for path in paths {
        let (folder, name) = match (path.is_dir(), path.parent(), path.file_name()) {
            (false, Some(parent), Some(name)) => (Path::new(".").join(parent), Path::new(name)),
            _ => (path.clone(), Path::new(".")),
        };
        let commit = git(&folder, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]);
        let commit = commit.with_context(|| format!("cannot find --git-base {revision} for {}", path.display()))?;
        let mut blobs = BTreeMap::new();
        for line in git(&folder, &["ls-tree", "-r", "-z", commit.trim(), "--", &name.to_string_lossy()])?.split('\0') {
            let Some((details, file)) = line.split_once('\t') else { continue };
            // The mode tells files from symlinks and submodules.
            if details.starts_with("100") && (has_manifest_extension(Path::new(file)) || name == Path::new(file)) {
                blobs.insert(file.to_owned(), details.rsplit(' ').next().unwrap_or_default().to_owned());
            }
        }
        blobs.retain(|file, _| seen.insert(std::path::absolute(folder.join(file)).unwrap_or_default()));
        if blobs.is_empty() && !path.is_dir() {
            // A new file may be an old one that was renamed.
            let deleted =
                git(&folder, &["diff", "--name-only", "-z", "--no-renames", "--diff-filter=D", commit.trim(), "--"])?;
            let deleted =
                deleted.split('\0').filter(|file| has_manifest_extension(Path::new(file)) && seen.insert(file.into()));
            blobs.extend(deleted.map(|file| (file.to_owned(), format!("{}:{file}", commit.trim()))));
        }
        read_blobs(&folder, blobs, &mut visit)?;
    }
    Ok(())
}

fn read_blobs(
    folder: &Path,
    blobs: BTreeMap<String, String>,
    visit: &mut impl FnMut(&Path, &mut dyn Read),
) -> Result<()> {
    let mut child = command(folder, &["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut requests, answers) = child.stdin.take().zip(child.stdout.take()).context("cannot talk to git")?;
    let mut answers = BufReader::new(answers);
    for (file, object) in blobs {
        let mut header = String::new();
        writeln!(requests, "{object}")?;
        answers.read_line(&mut header)?;
        let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
        let mut blob = (&mut answers).take(size.with_context(|| format!("git cannot read {file}"))?);
        visit(Path::new(&file), &mut blob);
        std::io::copy(&mut blob, &mut std::io::sink())?;
        answers.skip_until(b'\n')?;
    }
    drop(requests);
    ensure!(child.wait()?.success(), "git cat-file failed");
    Ok(())
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = command(folder, arguments).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.arg("--literal-pathspecs").arg("-C").arg(folder).args(arguments);
    git
}
