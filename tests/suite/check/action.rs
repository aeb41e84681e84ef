//! The step of the GitHub Action, with a release in a folder.

use std::path::Path;
use std::process::Command;

use super::pull_request::{PullRequest, claim};
use crate::support::{assert_has, program, repository, run, save};

#[test]
fn the_action_installs_a_release_annotates_and_writes_a_summary() {
    let (request, runner) = (
        PullRequest::new(&[("my apps/a.yaml", &claim("a", "quick"))], &[("my apps", "")]),
        tempfile::tempdir().unwrap(),
    );
    let release = runner.path().join("v1.2.3");
    save(
        &release,
        "gitops-guard",
        &format!("#!/bin/sh\nexec '{}' \"$@\"", Path::new(program().get_program()).display()),
    );
    let pack = "chmod +x gitops-guard && for arch in amd64 arm64; do tar -czf gitops-guard-1.2.3-linux-$arch.tar.gz \
                gitops-guard; done && sha256sum *.gz >SHA256SUMS";
    run(Command::new("sh").args(["-c", pack]).current_dir(&release), "").ok();

    let mut action = Command::new(repository("scripts/action"));
    action.current_dir(request.path()).env("PATH", "/usr/bin:/bin").env("RUNNER_TEMP", runner.path());
    action.envs(["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"].map(|name| (name, runner.path().join(name))));
    action.envs([("PATHS", "my apps\n"), ("BASE", "base"), ("FLAGS", "--exclude=*.json"), ("REF", "v1.2.3")]);
    action.env("RELEASES", format!("file://{}", runner.path().display()));
    assert_has(
        &run(&mut action, "").exits(1).stdout,
        &["::error file=my apps/a.yaml,line=1,col=1,title=data-deletion"],
    );
    assert_has(&std::fs::read_to_string(runner.path().join("GITHUB_STEP_SUMMARY")).unwrap(), &["Data would be lost"]);

    run(Command::new("sh").args(["-c", "echo | tee -a *.gz"]).current_dir(&release), "").ok();
    let tampered = run(&mut action, "").exits(1).stdout;
    assert!(tampered.contains("FAILED") && !tampered.contains("::error"), "{tampered}");
}
