//! What a pull request's comment shows: the verdict, like findings together, and the diff.

use super::pull_request::{PullRequest, claim};
use crate::support::assert_has;

#[test]
fn the_diff_shows_each_change_and_no_value_of_a_secret() {
    let objects = |number: u8| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{size: s{number}}}}}\n---\n\
             {{apiVersion: v1, kind: Secret, metadata: {{name: a, annotations: {{copy: hunter{number}}}}},\n \
             stringData: {{new: hunter{number}, same: hunter0}}}}\n---\n\
             {{apiVersion: a.example.com/v1, kind: Box, metadata: {{name: a}}, items: [{{kind: Secret, data: {{k: hunter{number}}}}}]}}\n"
        )
    };
    let request = PullRequest::new(
        &[("a.yaml", &objects(1))],
        &[("a.yaml", &objects(2)), ("b.yaml", &claim("b", "c"))],
    );
    for format in ["human", "json", "markdown"] {
        let text = request.check(&format!(". --diff -o {format}")).ok();
        assert_has(
            &text,
            &[
                "# ConfigMap a: changed",
                "-  size: s1",
                "+  size: s2",
                "# PersistentVolumeClaim b: created",
            ],
        );
        assert!(
            text.contains("+  new: ") && !text.contains("+  same: ") && !text.contains("hunter"),
            "{text}"
        );
    }
    let page = request.check(". --diff -o markdown").ok();
    assert_has(
        &page,
        &[
            "### gitops-guard\n\n**No loss or failure was found.**",
            "<summary><code>a.yaml</code> +4 -4",
        ],
    );
}

#[test]
#[ignore = "needs kustomize"]
fn one_line_that_gives_thirty_findings_is_one_paragraph() {
    let claims =
        Vec::from_iter((0..30).map(|number| claim(&format!("c{number}"), "any"))).join("---\n");
    let overlay = |class: &str| {
        format!(
            "resources: [claims.yaml]\npatches:\n- target: {{kind: PersistentVolumeClaim}}\n  patch: |\n    \
             - op: add\n      path: /spec/storageClassName\n      value: {class}\n"
        )
    };
    let base = [
        ("claims.yaml", &*claims),
        ("kustomization.yaml", &overlay("quick")),
    ];
    let request = PullRequest::new(&base, &[("kustomization.yaml", &overlay("slow"))]);
    let page = request.check(". --render -o markdown").exits(1).stdout;
    assert_has(
        &page,
        &[
            "**The data of 30 objects would be lost.**",
            "kustomization.yaml:7",
            "Likewise for 29 more",
        ],
    );
    assert_eq!(page.matches("\n- ").count(), 1, "{page}");
}
