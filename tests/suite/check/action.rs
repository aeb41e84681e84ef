//! The step of the GitHub Action, with a release in a folder and a stand-in for `gh`.

use std::path::Path;
use std::process::Command;

use super::pull_request::{PullRequest, claim};
use crate::support::{assert_has, program, repository, run, save, tool};

/// Logs its calls, and knows of a comment once it has posted one.
const GH: &str = r#"#!/bin/sh
case "$*" in
  *--paginate*) if grep -qs POST "$RUNNER_TEMP/gh.log"; then echo 7; fi ;;
  *--method*) echo "$GH_TOKEN $4 $5" >>"$RUNNER_TEMP/gh.log"; cp "${7#body=@}" "$RUNNER_TEMP/comment" ;;
esac"#;

struct Runner(tempfile::TempDir);

impl Runner {
    fn new() -> Self {
        let runner = Self(tempfile::tempdir().unwrap());
        let program = Path::new(program().get_program()).display().to_string();
        let wrapper = format!(
            "#!/bin/sh\necho \"run$TOKEN\" >>\"$RUNNER_TEMP/runs\"\nexec '{program}' \"$@\""
        );
        save(runner.0.path(), "v1.2.3/gitops-guard", &wrapper);
        save(runner.0.path(), "bin/gh", &GH);
        runner.in_release(
            "chmod +x gitops-guard ../bin/gh && for arch in amd64 arm64; do \
             tar -czf gitops-guard-1.2.3-linux-$arch.tar.gz gitops-guard; done && sha256sum *.gz >SHA256SUMS",
        );
        runner
    }

    fn in_release(&self, script: &str) {
        run(
            Command::new("sh")
                .args(["-c", script])
                .current_dir(self.0.path().join("v1.2.3")),
            "",
        )
        .ok();
    }

    fn action(&self, checkout: &Path) -> Command {
        let (mut action, folder) = (Command::new(repository("scripts/action")), self.0.path());
        action
            .current_dir(checkout)
            .env("PATH", format!("{}/bin:/usr/bin:/bin", folder.display()));
        action.envs(["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"].map(|name| (name, folder.join(name))));
        action.envs([
            ("PATHS", "."),
            ("FLAGS", "--exclude=*.json"),
            ("REF", "v1.2.3"),
            ("GITHUB_JOB", "lint"),
        ]);
        action.envs([
            ("GITHUB_REPOSITORY", "team/config"),
            ("GITHUB_SERVER_URL", "https://git.example.com"),
        ]);
        action
            .env("RUNNER_TEMP", folder)
            .env("RELEASES", format!("file://{}", folder.display()));
        action
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

#[test]
fn it_installs_a_release_runs_it_once_and_keeps_one_comment() {
    let request = PullRequest::new(
        &[("my apps/a.yaml", &claim("a", "quick"))],
        &[("my apps", "")],
    );
    let runner = Runner::new();
    let mut action = runner.action(request.path());
    action.envs([
        ("PATHS", "my apps\n"),
        ("BASE", "base"),
        ("COMMENT_ON", "12"),
        ("TOKEN", "t0ken"),
    ]);
    let annotations = run(&mut action, "").exits(1).stdout;
    assert_has(
        &annotations,
        &["::error file=my apps/a.yaml,line=1,col=1,title=data-deletion"],
    );
    assert_has(
        &runner.read("GITHUB_STEP_SUMMARY"),
        &["**The data of 1 object would be lost.**"],
    );
    assert_has(
        &runner.read("comment"),
        &[
            "<!-- gitops-guard lint -->\n### gitops-guard",
            "Data would be lost",
        ],
    );
    let outputs = runner.read("GITHUB_OUTPUT");
    assert_has(
        &runner.read(outputs.split_once("sarif=").unwrap().1.trim()),
        &[r#""ruleId": "data-deletion""#],
    );
    assert_eq!(runner.read("runs"), "run\n");

    runner.in_release("echo | tee -a *.gz");
    let tampered = run(&mut action, "").exits(1).stdout;
    assert!(
        tampered.contains("FAILED") && !tampered.contains("::error"),
        "{tampered}"
    );
    assert_has(&runner.read("comment"), &["Nothing was checked"]);
    let calls = "t0ken POST repos/team/config/issues/12/comments\nt0ken PATCH repos/team/config/issues/comments/7\n";
    assert_eq!(runner.read("gh.log"), calls);
}

#[test]
fn it_does_not_blame_the_request_for_what_happened_on_the_base() {
    let request = PullRequest::new(
        &[("a.yaml", &claim("a", "quick"))],
        &[("b.yaml", &claim("b", "quick"))],
    );
    let [stale, head] =
        ["base", "request"].map(|name| request.git(&format!("rev-parse {name}")).trim().to_owned());
    request.git("checkout -q base");
    request.commit(&[("a.yaml", "")]);
    request.git("merge -q --no-ff --no-edit request");
    let runner = Runner::new();
    run(runner.action(request.path()).env("EVENT_BASE", &stale), "").exits(1);
    run(
        runner
            .action(request.path())
            .envs([("EVENT_BASE", &stale), ("REQUEST_HEAD", &head)]),
        "",
    )
    .ok();

    let shallow = runner.0.path().join("shallow");
    request.git(&format!(
        "clone -q --depth=1 file://{} {}",
        request.path().display(),
        shallow.display()
    ));
    run(
        runner
            .action(&shallow)
            .envs([("EVENT_BASE", &stale), ("REQUEST_HEAD", &head)]),
        "",
    )
    .exits(2);
    assert_has(
        &runner.read("GITHUB_STEP_SUMMARY"),
        &["**Nothing was checked.**", "`fetch-depth: 0`"],
    );
}

#[test]
#[ignore = "needs Helm, kustomize and a control plane"]
fn it_brings_the_programs_that_its_default_flags_need() {
    let request = PullRequest::new(&[], &[("a.yaml", &claim("Not_A_Name", "quick"))]);
    let runner = Runner::new();
    for name in ["helm", "kustomize", "etcd", "kube-apiserver"] {
        std::os::unix::fs::symlink(tool(name, None).get_program(), runner.0.path().join(name))
            .unwrap();
    }
    let manifest =
        crate::support::yaml(&std::fs::read_to_string(repository("action.yml")).unwrap());
    let mut action = runner.action(request.path());
    action.env(
        "FLAGS",
        manifest["inputs"]["flags"]["default"].as_str().unwrap(),
    );
    assert_has(
        &run(action.env("KUBEBUILDER_ASSETS", runner.0.path()), "")
            .exits(1)
            .stdout,
        &["title=api-refusal"],
    );
    assert_has(
        &runner.read("GITHUB_STEP_SUMMARY"),
        &["**1 object would fail to sync.**", "```diff"],
    );
}

#[test]
fn the_legs_of_a_matrix_and_other_flags_get_keys_of_their_own() {
    let keys = |matrix: &str, flags: &str| {
        let output = tempfile::NamedTempFile::new().unwrap();
        let mut step = Command::new(repository("scripts/action-keys"));
        step.envs([("MATRIX", matrix), ("FLAGS", flags), ("KUBERNETES", "")])
            .env("GITHUB_OUTPUT", output.path());
        run(&mut step, "").ok();
        let text = std::fs::read_to_string(output.path()).unwrap();
        let (programs, leg) = text.trim().split_once('\n').unwrap();
        (programs.to_owned(), leg.to_owned())
    };
    let (programs, no_leg) = keys("null", "--render");
    assert_eq!(no_leg, "leg=");
    assert_ne!(programs, keys("null", "--rehearse").0);
    assert_ne!(
        keys(r#"{"cluster": "a"}"#, "").1,
        keys(r#"{"cluster": "b"}"#, "").1
    );

    let request = PullRequest::new(&[], &[("a.yaml", &claim("a", "quick"))]);
    let runner = Runner::new();
    let mut action = runner.action(request.path());
    run(
        action.envs([("COMMENT_ON", "12"), ("MATRIX_LEG", "0a1b")]),
        "",
    )
    .ok();
    assert_has(
        &runner.read("comment"),
        &["<!-- gitops-guard lint 0a1b -->"],
    );
}
