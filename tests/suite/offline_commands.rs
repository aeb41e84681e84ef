//! Tests of the commands that need no cluster: `review`, `rules` and `completions`. `scripts/tool` is tested here too.

use std::process::Command;

use serde_json::json;

use crate::check::{column, report};
use crate::support::{assert_has, good_review, program, repository, run, save};

#[test]
fn review_replays_an_admission_review_under_a_policy() {
    let replay = report(
        run(program().args(["review", "-", "-o=json"]), good_review()),
        1,
    );
    assert_eq!(replay["allowed"], true);
    assert_eq!(replay["patch"][0]["path"], "/spec/volumeName");
    assert_eq!(column(&replay, "findings", "action"), ["repaired"; 4]);
    let rejected = run(
        program().args(["review", "-", "--namespace-mode=reject"]),
        good_review(),
    )
    .exits(1)
    .stdout;
    assert!(
        rejected.starts_with(
            "PersistentVolumeClaim default/data, sent by flux: denied with 403 Forbidden\n"
        ),
        "{rejected}"
    );
}

#[test]
fn review_compares_two_manifests() {
    let folder = tempfile::tempdir().unwrap();
    let deployment = |app, replicas| json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": app}}}});
    save(folder.path(), "old", &deployment("a", 1));
    save(folder.path(), "scaled", &deployment("a", 2));
    save(folder.path(), "renamed", &deployment("b", 1));
    save(
        folder.path(),
        "policy",
        &"frozen: [{kind: Deployment, path: spec.replicas}]",
    );
    let review = |arguments: &str| {
        run(
            program()
                .current_dir(folder.path())
                .arg("review")
                .args(arguments.split(' ')),
            "",
        )
    };
    assert_eq!(
        review("old scaled").ok(),
        "Deployment a, sent by flux: allowed\n"
    );
    assert_has(
        &review("old scaled --config policy").exits(1).stdout,
        &["403 Forbidden", "frozen-field: spec.replicas"],
    );
    assert_has(
        &review("old renamed").exits(1).stdout,
        &["422 Invalid", "spec.selector.matchLabels.app"],
    );
    assert_has(
        &review("old policy").exits(2).stderr,
        &["an old and a new manifest of the same object"],
    );
}

#[test]
fn rules_prints_one_kind_without_colour() {
    let text = run(program().args(["rules", "statefulset"]), "").ok();
    assert!(
        text.starts_with("StatefulSet.apps\n  spec.selector\n") && text.contains("`mend` command"),
        "{text}"
    );
    assert_has(
        &run(program().args(["rules", "Widget"]), "").exits(2).stderr,
        &["a kind called Widget"],
    );
}

#[test]
fn rules_takes_kubectls_names_and_lists_the_rules() {
    let title = |name| {
        run(program().args(["rules", name]), "")
            .ok()
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(title("pvc"), "PersistentVolumeClaim");
    assert_eq!(title("persistentvolumeclaims"), "PersistentVolumeClaim");
    assert_eq!(title("sc"), "StorageClass.storage.k8s.io");
    assert_eq!(
        title("storageclasses.storage.k8s.io"),
        "StorageClass.storage.k8s.io"
    );
    run(program().args(["rules", "sts.batch"]), "").exits(2);
    assert_has(
        &run(program().args(["rules", "--list"]), "").ok(),
        &["leftover-field (webhook"],
    );
}

#[test]
fn review_runs_the_validating_phase_and_takes_a_delete() {
    let pinned = crate::support::review(
        "v1",
        "ConfigMap",
        &json!(null),
        &json!({"metadata": {"resourceVersion": "7"}}),
    );
    let folder = tempfile::tempdir().unwrap();
    save(
        folder.path(),
        "policy",
        &"{rules: {resource-version-on-create: 'off'}, deletions: {mode: protect}}",
    );
    let review = |flags: &[&str], input: String| {
        report(
            run(
                program()
                    .current_dir(folder.path())
                    .args(["review", "-", "-o=json", "--config=policy"])
                    .args(flags),
                input,
            ),
            1,
        )
    };
    assert_eq!(
        column(&review(&[], pinned.to_string()), "findings", "phase"),
        ["validate"]
    );

    let claim =
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a, namespace: shop}}";
    let captured = std::fs::read_to_string(repository("benches/data/delete.json")).unwrap();
    for refused in [review(&["--delete"], claim.into()), review(&[], captured)] {
        assert_eq!(refused["code"], 403);
        assert_eq!(refused["reason"], "Forbidden");
        assert_eq!(column(&refused, "findings", "rule"), ["data-deletion"]);
    }
}

#[test]
fn review_learns_only_from_the_crd_of_the_objects_kind() {
    let folder = tempfile::tempdir().unwrap();
    let crd = |kind: &str, rule: &str| {
        let schema =
            json!({"properties": {"zone": {"x-kubernetes-validations": [{"rule": rule}]}}});
        let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": schema}}]);
        json!({"kind": "CustomResourceDefinition", "spec": {"group": "a.test", "names": {"kind": kind}, "versions": versions}})
    };
    save(
        folder.path(),
        "both",
        &format!(
            "{}\n---\n{}",
            crd("Disk", "self == oldSelf"),
            crd("Tape", "true")
        ),
    );
    let review = |kind: &str| {
        let object = |zone| json!({"apiVersion": "a.test/v1", "kind": kind, "metadata": {"name": "a"}, "zone": zone});
        let manifests = format!("{}\n---\n{}", object("a"), object("b"));
        run(
            program()
                .current_dir(folder.path())
                .args(["review", "-", "--crd=both"]),
            manifests,
        )
    };
    assert_has(
        &review("Disk").exits(1).stdout,
        &["422 Invalid", "zone cannot be changed"],
    );
    review("Tape").ok();
    assert_has(
        &review("Drum").exits(2).stderr,
        &["does not define Drum.a.test"],
    );
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(
            &run(program().args(["completions", shell]), "").ok(),
            &["migrate", "git-base"],
        );
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn with_no_conda_a_tool_comes_from_its_release_and_only_with_the_right_checksum() {
    let folder = tempfile::tempdir().unwrap();
    let release = "dl.k8s.io/release/v1.0.0/bin/linux/amd64/kubectl";
    save(folder.path(), release, &"#!/bin/sh\n");
    save(folder.path(), "bin/micromamba", &"#!/bin/sh\nexit 1\n");
    run(
        Command::new("chmod")
            .arg("+x")
            .arg(folder.path().join("bin/micromamba")),
        "",
    )
    .ok();
    let install = |checksum: &str| {
        save(folder.path(), &format!("{release}.sha256"), &checksum);
        let mut tool = Command::new(repository("scripts/tool"));
        tool.env(
            "PATH",
            format!("{}/bin:/usr/bin:/bin", folder.path().display()),
        )
        .env("XDG_CACHE_HOME", folder.path());
        run(
            tool.env(
                "RELEASES_MIRROR",
                format!("file://{}/", folder.path().display()),
            )
            .args(["kubectl", "1.0.0"]),
            "",
        )
    };
    assert_has(
        &install("0").exits(1).stderr,
        &["kubectl 1.0.0 is missing", "checksum"],
    );
    let checksum = run(&mut Command::new("sha256sum"), "#!/bin/sh\n").ok();
    assert_eq!(
        std::fs::read_to_string(install(&checksum[..64]).ok().trim()).unwrap(),
        "#!/bin/sh\n"
    );
}
