//! `check` on files.

mod action;
mod agreement;
mod comment;
mod comparing;
mod discovery;
mod flux_build;
pub mod pull_request;
mod rehearsal;
mod rehearsal_live;
mod remote_bases;
mod remote_charts;
mod rendering;
mod settings;
mod untrusted;

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Outcome, assert_has, program, run, save};

const EXPORTED: &str = "# kept\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  resourceVersion: 41\n  uid: 'b'\ndata: {k: é}\n";
const CLEAN: &str = "# kept\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata: {k: é}\n";

type Form<'a> = &'a dyn Fn(&str) -> Vec<u8>;

fn check(folder: &Path, arguments: &str, input: &str) -> Outcome {
    run(
        program()
            .current_dir(folder)
            .arg("check")
            .args(arguments.split_whitespace()),
        input,
    )
}

pub fn report(outcome: Outcome, code: i32) -> Value {
    serde_json::from_str(&outcome.exits(code).stdout).unwrap()
}

pub fn column(report: &Value, list: &str, key: &str) -> Vec<Value> {
    report[list]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry[key].clone())
        .collect()
}

fn claim(spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: data\nspec:\n  accessModes: [ReadWriteOnce]\n  {spec}\n"
    )
}

#[test]
fn shows_the_place_the_line_and_the_fix() {
    let expected = "<stdin>:6:3: resource-version: ConfigMap a: metadata.resourceVersion is set by the API server, and makes every \
                    later sync conflict\n  |\n6 |   resourceVersion: 41\n  |   ^^^^^^^^^^^^^^^\n  |\n  = Remove it; --fix does so.\n";
    let text = check(Path::new("."), "-", EXPORTED).exits(1).stdout;
    assert!(
        text.starts_with(expected)
            && text.ends_with(
                "Read 1 object in 1 file.\nFailed with 2 findings. 1 object would fail to sync.\n"
            ),
        "{text}"
    );
    assert_eq!(check(Path::new("."), "--fix", EXPORTED).ok(), CLEAN);
    assert_eq!(
        check(Path::new("."), "--fix", "a: [").exits(2).stdout,
        "a: ["
    );
}

#[test]
fn fixes_files_in_the_form_that_they_were_saved() {
    let utf16 = |text: &str| {
        format!("\u{feff}{text}")
            .replace('\n', "\r\n")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    let forms: [(&str, Form); 4] = [
        ("plain.yml", &|text| text.into()),
        ("WINDOWS.YAML", &utf16),
        ("mark.yaml", &|text| format!("\u{feff}{text}").into()),
        ("several.yaml", &|text| {
            format!("---\n---\n{text}---\n# nothing\n---\n{text}...\n").into()
        }),
    ];
    let folder = tempfile::tempdir().unwrap();
    let elsewhere = tempfile::tempdir_in(folder.path()).unwrap();
    forms
        .iter()
        .for_each(|(name, form)| std::fs::write(folder.path().join(name), form(EXPORTED)).unwrap());
    save(elsewhere.path(), "target", &EXPORTED);
    std::fs::set_permissions(
        elsewhere.path().join("target"),
        PermissionsExt::from_mode(0o640),
    )
    .unwrap();
    symlink(
        Path::new(elsewhere.path().file_name().unwrap()).join("target"),
        folder.path().join("link.yaml"),
    )
    .unwrap();

    assert_has(
        &check(folder.path(), ". --fix", "").ok(),
        &["Fixed 12 fields"],
    );
    forms.iter().for_each(|(name, form)| {
        assert_eq!(
            std::fs::read(folder.path().join(name)).unwrap(),
            form(CLEAN),
            "{name}"
        );
    });
    assert_eq!(
        std::fs::read_to_string(elsewhere.path().join("target")).unwrap(),
        CLEAN
    );
    assert_eq!(
        elsewhere
            .path()
            .join("target")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
    check(folder.path(), ".", "").ok();
}

#[test]
fn skips_what_is_no_manifest_and_goes_on_past_what_is_broken() {
    let folder = tempfile::tempdir().unwrap();
    let bomb: String = (1..12)
        .flat_map(|n| {
            [
                format!("a{n}: &a{n} ["),
                format!("*a{},", n - 1).repeat(9),
                "]\n".into(),
            ]
        })
        .collect();
    let item = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "uid": "b"}});
    for (name, text) in [
        (".gitignore", "build/".to_owned()),
        ("build/ignored.yaml", EXPORTED.into()),
        ("bomb.yaml", format!("a0: &a0 x\n{bomb}")),
        ("broken.yaml", "summary: '{{ $labels.job }}'\nb: [\nc: d: e\n".into()),
        ("chart/Chart.yaml", "apiVersion: v2\nname: a".into()),
        ("chart/templates/a.yaml", EXPORTED.replace("41", "'{{ .Values.a }}'")),
        ("deep.json", "[".repeat(100_000)),
        (
            "list.json",
            json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": "1"}, "items": [item]})
                .to_string(),
        ),
        ("loose-template.yaml", "{{- if .Values.a }}\nkind: A\n{{- end }}".into()),
    ] {
        save(folder.path(), name, &text);
    }
    std::fs::File::create(folder.path().join("huge.yaml"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    let report = report(check(folder.path(), ". missing.yaml -o json", ""), 2);
    assert_eq!(column(&report, "findings", "file"), ["list.json"]);
    assert_eq!(
        column(&report, "errors", "file"),
        [
            "bomb.yaml",
            "broken.yaml",
            "deep.json",
            "huge.yaml",
            "missing.yaml"
        ]
    );
    assert_has(
        &report["errors"].to_string(),
        &[
            "aliases expand to more than 64 MiB",
            "larger than 64 MiB",
            "No such file",
        ],
    );
    assert_eq!(report["errors"][1]["line"], 3);
    assert_eq!(
        [
            &report["summary"]["skippedTemplates"],
            &report["summary"]["skippedDocuments"]
        ],
        [2, 1]
    );
}

#[test]
fn never_shows_a_secret() {
    let copy = json!({"metadata": {"uid": "a"}, "data": {"k": "c2VjcmV0"}}).to_string();
    let metadata = json!({"name": "a", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": copy}, "uid": "a"});
    let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "immutable": true, "data": {"k": value}, "metadata": metadata});
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "old.json", &secret("b2xkc2VjcmV0"));
    for format in ["human", "json", "sarif", "github", "markdown"] {
        let said = check(
            folder.path(),
            &format!("- --against old.json -o {format}"),
            &secret("bmV3c2VjcmV0").to_string(),
        )
        .exits(1);
        assert!(
            said.stdout.contains("data.k") && !format!("{said:?}").contains("2VjcmV0"),
            "{said:?}"
        );
    }
}

#[test]
fn speaks_to_code_review() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "a, b.yaml", &EXPORTED);
    assert_has(
        &check(folder.path(), ". -o github", "").exits(1).stdout,
        &["::error file=a%2C b.yaml,line=7,col=3,title=uid::ConfigMap a: "],
    );
    let sarif = report(check(folder.path(), ". -o sarif", ""), 1);
    let place = json!({"artifactLocation": {"uri": "a%2C%20b.yaml", "uriBaseId": "%SRCROOT%"}, "region": {"startLine": 6, "startColumn": 3}});
    assert_eq!(
        sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"],
        place
    );
    let rule = &sarif["runs"][0]["tool"]["driver"]["rules"][1];
    assert_eq!(
        [&rule["id"], &rule["shortDescription"]["text"]],
        ["uid", "A manifest has metadata.uid."]
    );

    save(
        folder.path(),
        "a, b.yaml",
        &format!("# two\n# more lines\n{EXPORTED}"),
    );
    let moved = report(check(folder.path(), ". -o sarif", ""), 1);
    let fingerprints = |log: &Value| column(&log["runs"][0], "results", "partialFingerprints");
    assert_eq!(fingerprints(&moved), fingerprints(&sarif));
    assert_ne!(fingerprints(&sarif)[0], fingerprints(&sarif)[1]);
}

#[test]
fn pairs_by_identity_and_says_what_would_lose_data() {
    let folder = tempfile::tempdir().unwrap();
    let git = |arguments: &str| {
        run(
            Command::new("git")
                .current_dir(folder.path())
                .args(arguments.split(' ')),
            "",
        )
        .ok()
    };
    save(
        folder.path(),
        "apps/old.yaml",
        &claim("volumeMode: Filesystem\n  storageClassName: fast"),
    );
    git("init -q");
    git("add .");
    git("-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm base");
    git("mv apps/old.yaml apps/new.yaml");
    save(
        folder.path(),
        "apps/new.yaml",
        &claim("storageClassName: fast"),
    );
    assert_has(
        &check(folder.path(), "apps --git-base HEAD", "").ok(),
        &["Compared 1 object"],
    );

    save(
        folder.path(),
        "apps/new.yaml",
        &claim("storageClassName: slow"),
    );
    for path in ["apps", "apps/new.yaml"] {
        let finding = &report(
            check(
                folder.path(),
                &format!("{path} --git-base HEAD -o json"),
                "",
            ),
            1,
        )["findings"][0];
        assert_eq!(
            [&finding["field"], &finding["line"], &finding["losesData"]],
            [&json!("spec.storageClassName"), &json!(7), &json!(true)]
        );
    }
    assert_has(
        &check(folder.path(), "apps --git-base nowhere", "")
            .exits(2)
            .stderr,
        &["cannot find --git-base nowhere"],
    );
}

#[test]
fn overlays_that_repeat_an_identity_are_not_mixed_up() {
    let folder = tempfile::tempdir().unwrap();
    for (name, class) in [("old/a", "fast"), ("new/a", "fast"), ("new/b", "slow")] {
        save(
            folder.path(),
            &format!("{name}.yaml"),
            &claim(&format!("storageClassName: {class}")),
        );
    }
    assert_has(
        &check(folder.path(), "new --against old", "").ok(),
        &["Compared 1 object. Could not compare 1 object"],
    );
}
