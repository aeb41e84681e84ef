//! Plain files against a commit.

use serde_json::json;

use super::pull_request::{NONE, PullRequest, claim, flux};
use super::report;
use crate::support::{Cluster, FLUX, Verb, assert_has, program, run, save};

const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}";

#[test]
fn whatever_takes_data_away_is_a_deletion() {
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.b.c}}";
    let database = "{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: db}}";
    let (here, there) = (
        claim("store, namespace: a", "quick"),
        claim("store, namespace: b", "quick"),
    );
    for (old, new, expected) in [
        (NAMESPACE, "", "app/a.yaml:1 data-deletion Namespace shop"),
        (
            crd,
            "",
            "app/a.yaml:1 data-deletion CustomResourceDefinition as.b.c",
        ),
        (database, "", "app/a.yaml:1 data-deletion Cluster db"),
        (&here, &there, "app/a.yaml:4 data-deletion claim a/store"),
    ] {
        assert_eq!(
            PullRequest::new(&[("app/a.yaml", old)], &[("app/a.yaml", new)]).findings("app"),
            [expected]
        );
    }
    let delisted = PullRequest::new(
        &[
            ("kustomization.yaml", "resources: [a.yaml]"),
            ("a.yaml", &here),
        ],
        &[("kustomization.yaml", "resources: []")],
    );
    assert_eq!(
        delisted.findings("."),
        ["kustomization.yaml:1 data-deletion claim a/store"]
    );
}

#[test]
fn what_the_base_keeps_is_no_deletion() {
    let store = claim("store, namespace: shop", "quick");
    let allowing = NAMESPACE.replace("shop", "shop, labels: {gitops-guard.io/deletions: allow}");
    for other in [
        (
            "flux.yaml",
            &*flux("shop", "./app", "").replace("true", "false"),
        ),
        ("app/kustomization.yaml", "resources: []"),
        ("app/namespace.yaml", &allowing),
        (
            "app/class.yaml",
            "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: quick}, reclaimPolicy: Retain}",
        ),
    ] {
        let request = PullRequest::new(&[("app/a.yaml", &store), other], &[("app/a.yaml", "")]);
        assert_eq!(request.findings("app"), NONE, "{other:?}");
    }
    for change in [
        &[("app/a.yaml", ""), ("elsewhere/b.yaml", &*store)][..],
        &[
            ("app/a.yaml", &claim("store", "quick")),
            (
                "app/kustomization.yaml",
                "{namespace: shop, resources: [a.yaml]}",
            ),
        ],
    ] {
        assert_eq!(
            PullRequest::new(&[("app/a.yaml", &store)], change).findings("app"),
            NONE,
            "{change:?}"
        );
    }
    let in_doubt = PullRequest::new(
        &[("a.yaml", &store)],
        &[("a.yaml", &store.replace("store", "'${APP}'"))],
    );
    assert_has(
        &in_doubt.check(".").ok(),
        &[
            "warning: PersistentVolumeClaim shop/store: holds data",
            "may live on as",
        ],
    );
}

#[test]
fn what_may_be_in_a_broken_file_is_no_deletion() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "old.yaml", &claim("store", "quick"));
    let mut check = program();
    check
        .current_dir(folder.path())
        .args(["check", "-", "--against=old.yaml"]);
    let said = run(&mut check, claim("store", "quick").replace("\n  ", "\n\t"))
        .exits(2)
        .stdout;
    assert_has(&said, &["may live on in a file that could not be read"]);
}

#[test]
fn two_clusters_are_not_mixed_up() {
    let (quick, slow) = (claim("store", "quick"), claim("store", "slow"));
    for (staging, production, paths) in [("a", "b", "a b"), ("clusters/a", "clusters/b", ".")] {
        let [staging, production] =
            [staging, production].map(|folder| format!("{folder}/store.yaml"));
        let request = PullRequest::new(&[(&staging, &quick), (&production, &slow)], &[]);
        assert_eq!(request.findings(paths), NONE);
        request.commit(&[(&production, "")]);
        assert_eq!(
            request.findings(paths),
            [format!("{production}:1 data-deletion claim store")]
        );
    }
}

#[test]
fn only_the_pull_request_itself_accepts_a_deletion() {
    let comment = "# gitops-guard: accept-deletion PersistentVolumeClaim a -- only a cache\n";
    let (a, b) = (claim("a", "quick"), claim("b", "quick"));
    let request = PullRequest::new(
        &[("a.yaml", &a), ("b.yaml", &b)],
        &[("a.yaml", comment), ("b.yaml", "")],
    );
    assert_eq!(request.findings("."), ["b.yaml:1 data-deletion claim b"]);
    assert_has(
        &request.check(". -o markdown").exits(1).stdout,
        &[
            "#### Data would be lost\n\n- **data-deletion** `PersistentVolumeClaim b`",
            "#### Accepted",
            "only a cache",
        ],
    );
    let stale = PullRequest::new(&[("a.yaml", &a), ("note.yaml", comment)], &[("a.yaml", "")]);
    assert_eq!(stale.findings("."), ["a.yaml:1 data-deletion claim a"]);
}

#[test]
fn a_comment_or_a_pattern_leaves_a_finding_out() {
    let ignored = claim(
        "a",
        "slow # gitops-guard: ignore immutable-field -- recreated by hand",
    );
    let request = PullRequest::new(
        &[
            ("a.yaml", &claim("a", "quick")),
            ("old/b.yaml", &claim("b", "quick")),
        ],
        &[("a.yaml", &ignored), ("old", "")],
    );
    let report = report(request.check(". --exclude old/ -o json"), 0);
    assert_eq!(report["accepted"][0]["reason"], "recreated by hand");
    assert_has(
        &request.check(". --exclude *.yaml").ok(),
        &["Nothing was checked"],
    );
    assert_has(
        &PullRequest::new(&[], &[("a.yaml", &ignored)])
            .check(".")
            .ok(),
        &["Compared 0 objects"],
    );
}

#[test]
fn places_count_from_the_fixed_file_and_the_top_of_the_repository() {
    let exported = claim("a", "slow").replace("{name: a}", "uid: b\n  name: a");
    let request = PullRequest::new(
        &[("app/a.yaml", &claim("a", "quick"))],
        &[("app/a.yaml", &exported)],
    );
    let mut command = request.command(". --git-base base --fix -o github");
    let said = run(command.current_dir(request.path().join("app")), "")
        .exits(1)
        .stdout;
    assert_has(
        &said,
        &["::error file=app/a.yaml,line=7,col=3,title=immutable-field::"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn predicts_a_leftover_where_the_api_server_refuses() {
    let (cluster, folder) = (Cluster::start(), tempfile::tempdir().unwrap());
    let (rolling, mut refused) = (json!({"type": "RollingUpdate"}), 0);
    let kinds = [
        ("Deployment", "strategy", "Recreate", json!({"maxSurge": 1})),
        (
            "StatefulSet",
            "updateStrategy",
            "OnDelete",
            json!({"partition": 1}),
        ),
    ];
    for (kind, key, rival, block) in kinds {
        for (number, earlier) in [
            json!({}),
            json!({key: rolling}),
            json!({key: {"rollingUpdate": block}}),
        ]
        .iter()
        .enumerate()
        {
            let [old, new] = [earlier, &json!({key: {"type": rival}})].map(|strategy| {
                let pod =
                    json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "d"}]}});
                let mut spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pod});
                json_patch::merge(&mut spec, strategy);
                json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": format!("w{number}")}, "spec": spec})
            });
            cluster.write(Verb::Apply.by(FLUX), &old).ok();
            save(folder.path(), "old.json", &old);
            let predicted = ["--against=old.json", "--cluster"].map(|base| {
                run(
                    cluster
                        .program()
                        .current_dir(folder.path())
                        .args(["check", "-", base, "-ojson"]),
                    new.to_string(),
                )
            });
            let fails = !cluster.write(Verb::Apply.by(FLUX), &new).is_ok();
            refused += usize::from(fails);
            for outcome in predicted {
                assert_eq!(
                    outcome.code,
                    i32::from(fails),
                    "{kind} {earlier}: {outcome:?}"
                );
                let finding = &report(outcome, fails.into())["findings"][0];
                assert_eq!(
                    [
                        finding["rule"] == "leftover-field",
                        finding["guardRepairs"] == true
                    ],
                    [fails; 2]
                );
            }
        }
    }
    assert!(refused >= 3, "{refused}");
}

#[test]
fn a_renamed_claim_is_told_that_its_retained_volume_is_taken() {
    let volume = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {persistentVolumeReclaimPolicy: Retain}}";
    let pinned = |name: &str, volume: &str| {
        claim(&format!("{name}, namespace: shop"), "quick") + "  volumeName: " + volume
    };
    let said = |later: &str| {
        let base = [("volume.yaml", volume), ("claim.yaml", &pinned("old", "v"))];
        PullRequest::new(&base, &[("claim.yaml", &pinned("new", later))])
            .check(".")
            .exits(0)
            .stdout
    };
    assert_has(
        &said("v"),
        &[
            "warning",
            "stays pending",
            "`gitops-guard restore old -n shop --to new`",
        ],
    );
    assert!(!said("other").contains("warning"));
}

#[test]
fn an_update_after_which_a_volume_is_destroyed_is_a_deletion() {
    let volume = |claim: &str, policy: &str| {
        let spec = format!(
            "{{persistentVolumeReclaimPolicy: {policy}, claimRef: {{namespace: shop, name: {claim}, uid: '${{UID}}'}}}}"
        );
        format!("{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: v}}, spec: {spec}}}")
    };
    let findings = |policy| {
        PullRequest::new(
            &[("v.yaml", &volume("old", policy))],
            &[("v.yaml", &volume("new", policy))],
        )
        .findings(".")
    };
    assert_eq!(
        findings("Delete"),
        ["v.yaml:1 data-deletion PersistentVolume v"]
    );
    assert_eq!(findings("Retain"), NONE);
}
