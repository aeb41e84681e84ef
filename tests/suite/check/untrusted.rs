//! What `--render` does not do for a pull request. All that these name is in the test's own folders.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::pull_request::{CHART, LOCAL_CHART, PullRequest, claim, flux, release};
use crate::support::{assert_has, run, save, tool};

const RENDER: &str = ". --render";

#[test]
#[ignore = "needs Helm and kustomize"]
fn reads_no_file_outside_the_repository() {
    let outside = tempfile::tempdir().unwrap();
    save(outside.path(), "a.yaml", &claim("store", "private"));
    let absolute = outside.path().join("a.yaml").display().to_string();
    let climbing = format!("../../{}/a.yaml", outside.path().file_name().unwrap().display());
    for path in [&*absolute, &climbing, "link"] {
        for form in [
            "resources: [@]",
            "{resources: [a.yaml], patches: [{path: @}]}",
            "configMapGenerator: [{name: a, files: [k=@]}]",
        ] {
            let base = [("app/kustomization.yaml", "resources: [a.yaml]"), ("app/a.yaml", &claim("store", "quick"))];
            let request = PullRequest::new(&base, &[("app/kustomization.yaml", &form.replace('@', path))]);
            symlink(&absolute, request.path().join("app/link")).unwrap();
            let said = request.check(RENDER).exits(2).stdout;
            assert!(said.contains("leads outside the repository") && !said.contains("private"), "{said}");
        }
    }
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn runs_no_plugin_and_takes_no_text_for_a_flag() {
    let marks = tempfile::tempdir().unwrap();
    let function = "{apiVersion: a/v1, kind: Function, metadata: {name: f, annotations: {config.kubernetes.io/function: 'exec: {path: ./run}'}}}";
    let script = format!("#!/bin/sh\ntouch {}/ran\n", marks.path().display());
    let request = PullRequest::new(
        &[],
        &[("kustomization.yaml", "generators: [f.yaml]"), ("f.yaml", function), ("run", &script)],
    );
    std::fs::set_permissions(request.path().join("run"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_has(&request.check(RENDER).ok(), &["without the plugin Function f"]);

    let named = release(LOCAL_CHART, &format!("releaseName: --output-dir={}", marks.path().display()));
    let request = PullRequest::new(&CHART, &[("db.yaml", &named)]);
    assert_has(&request.check(RENDER).exits(2).stdout, &["was not rendered", "release name"]);
    assert_eq!(marks.path().read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_render_has_a_time_limit() {
    let slow = "{{ range until 30000 }}{{ range until 30000 }}{{ end }}{{ end }}";
    let request =
        PullRequest::new(&[CHART[0], ("chart/templates/a.yaml", slow)], &[("db.yaml", &release(LOCAL_CHART, ""))]);
    assert_has(&request.check(". --render --render-timeout 300ms").exits(2).stdout, &["helm took more than 300ms"]);
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn shows_no_value_that_comes_from_a_secret() {
    let secret = |value| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: s, namespace: flux-system}}\nstringData:\n  CLASS: {value}\n"
        )
    };
    let root = flux("shop", "./app", "postBuild: {substituteFrom: [{kind: Secret, name: s}]}");
    let base = [("flux.yaml", &*root), ("s.yaml", &secret("hunter2")), ("app/a.yaml", &claim("store", "${CLASS}"))];
    let said = PullRequest::new(&base, &[("s.yaml", &secret("hunter3"))]).check(RENDER).exits(1).stdout;
    assert!(said.contains("s.yaml:5") && said.contains("(from a Secret)") && !said.contains("hunter"), "{said}");
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn names_a_missing_program_and_makes_do_with_kubectl() {
    let programs = tempfile::tempdir().unwrap();
    let paths = std::env::var_os("PATH").unwrap();
    let git = std::env::split_paths(&paths).map(|folder| folder.join("git")).find(|git| git.is_file()).unwrap();
    symlink(git, programs.path().join("git")).unwrap();
    let check =
        |request: &PullRequest| run(request.command(". --render --git-base base").env("PATH", programs.path()), "");

    let overlay = [("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &claim("store", "quick"))];
    let built = PullRequest::new(&overlay, &[("a.yaml", &claim("store", "slow"))]);
    assert_has(&check(&built).exits(2).stderr, &["--render needs kustomize or kubectl on the PATH"]);
    symlink(Path::new(tool("kubectl", None).get_program()), programs.path().join("kubectl")).unwrap();
    assert_has(&check(&built).exits(1).stdout, &["spec.storageClassName"]);
    let templated = PullRequest::new(&CHART, &[("db.yaml", &release(LOCAL_CHART, ""))]);
    assert_has(&check(&templated).exits(2).stderr, &["--render needs helm on the PATH"]);
}
