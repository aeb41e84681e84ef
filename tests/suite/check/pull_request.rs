//! A pull request in a repository of its own, and the cases in `tests/data/pull-requests`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::support::{Outcome, program, repository, run, save, tool, yaml_documents};

/// An empty text removes the file.
pub type Files<'a> = &'a [(&'a str, &'a str)];

pub struct PullRequest(tempfile::TempDir);

static PATH: LazyLock<OsString> = LazyLock::new(|| path_with(&["helm", "kustomize"]));
static PATH_TO_REHEARSE: LazyLock<OsString> =
    LazyLock::new(|| path_with(&["helm", "kustomize", "etcd", "kube-apiserver"]));

fn path_with(programs: &[&str]) -> OsString {
    let folders = programs
        .iter()
        .map(|name| Path::new(tool(name, None).get_program()).with_file_name(""));
    std::env::join_paths(folders.chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())))
        .unwrap()
}

impl PullRequest {
    pub fn new(base: Files, change: Files) -> Self {
        let request = Self(tempfile::tempdir().unwrap());
        request.git("init -q -b base");
        request.commit(base);
        request.git("checkout -q -b request");
        request.commit(change);
        request
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn git(&self, arguments: &str) -> String {
        let settings = [
            "user.name=test",
            "user.email=test@example.com",
            "commit.gpgsign=false",
        ]
        .map(|it| ["-c", it]);
        run(
            Command::new("git")
                .current_dir(self.path())
                .args(settings.as_flattened())
                .args(arguments.split(' ')),
            "",
        )
        .ok()
    }

    pub fn commit(&self, files: Files) {
        for (name, text) in files {
            if text.is_empty() {
                run(
                    Command::new("git")
                        .current_dir(self.path())
                        .args(["rm", "-rq", name]),
                    "",
                )
                .ok();
            } else {
                save(self.path(), name, text);
            }
        }
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = program();
        command
            .current_dir(self.path())
            .arg("check")
            .args(arguments.split_whitespace());
        if arguments.contains("--render") {
            command
                .env("PATH", &*PATH)
                .env("XDG_CACHE_HOME", self.path().join(".git/cache"));
        }
        if arguments.contains("--rehearse") {
            command.env("PATH", &*PATH_TO_REHEARSE);
        }
        command
    }

    pub fn check(&self, arguments: &str) -> Outcome {
        run(
            &mut self.command(&format!("{arguments} --git-base base")),
            "",
        )
    }

    /// Each finding's place, rule, object and field.
    #[track_caller]
    pub fn findings(&self, arguments: &str) -> Vec<String> {
        let outcome = self.check(&format!("{arguments} -o json"));
        assert!(outcome.code < 2, "{outcome:?}");
        let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
        let mut warnings = report["warnings"].as_array().into_iter().flatten();
        assert!(
            warnings.all(|it| ["it needs --render", "keeps its version"]
                .iter()
                .any(|expected| it["message"].as_str().unwrap().contains(expected))),
            "{report:#}"
        );
        let line = |it: &Value| {
            let [file, rule, object, field] =
                ["file", "rule", "object", "field"].map(|key| it[key].as_str().unwrap());
            format!("{file}:{} {rule} {object} {field}", it["line"])
                .trim_end()
                .replace("PersistentVolumeClaim", "claim")
        };
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }
}

pub const NONE: [&str; 0] = [];

/// The name is on line 4, and the class on line 7. `name` may go on with more of the metadata.
pub fn claim(name: &str, class: &str) -> String {
    format!(
        "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  {{name: {name}}}\nspec:\n  accessModes: [ReadWriteOnce]\n  \
         storageClassName: {class}\n  resources: {{requests: {{storage: 2Gi}}}}\n"
    )
}

/// `more` starts on line 8.
pub fn flux(name: &str, path: &str, more: &str) -> String {
    format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}\n\
         spec:\n  path: {path}\n  prune: true\n  sourceRef: {{kind: GitRepository, name: flux-system}}\n  {more}\n"
    )
}

/// `more` starts on line 6.
pub fn release(chart: &str, more: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: db, namespace: shop}}\n\
         spec:\n  {chart}\n  {more}\n"
    )
}

/// `source` starts on line 6.
pub fn application(namespace: &str, source: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: db, namespace: argocd}}\n\
         spec:\n  destination: {{name: in-cluster, namespace: {namespace}}}\n  {source}\n"
    )
}

pub const LOCAL_CHART: &str =
    "chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}";
pub const CHART: [(&str, &str); 3] = [
    (
        "chart/Chart.yaml",
        "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    ),
    ("chart/values.yaml", "class: quick\n"),
    (
        "chart/templates/claim.yaml",
        "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: store\nspec:\n  storageClassName: {{ .Values.class }}\n",
    ),
];

/// A pull request that writes `new`, or removes what is null there. The base gets `meanwhile` after it has begun.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Case {
    name: String,
    story: String,
    old: BTreeMap<String, Option<String>>,
    new: BTreeMap<String, Option<String>>,
    meanwhile: BTreeMap<String, Option<String>>,
    /// The files of tagged commits before `old`, and the repository's own address.
    tags: BTreeMap<String, BTreeMap<String, Option<String>>>,
    origin: Option<String>,
    args: String,
    /// Further flags, with which the case is played a second time.
    also_with: Option<String>,
    exit: i32,
    says: Vec<String>,
    says_not: Vec<String>,
    keeps: Vec<String>,
}

fn listed(files: &BTreeMap<String, Option<String>>) -> Vec<(&str, &str)> {
    files
        .iter()
        .map(|(name, text)| (&**name, text.as_deref().unwrap_or_default()))
        .collect()
}

impl Case {
    fn in_each_mode(self) -> Vec<Self> {
        let second = self.also_with.as_ref().map(|flags| Self {
            args: format!("{} {flags}", self.args),
            ..self.clone()
        });
        [self].into_iter().chain(second).collect()
    }

    fn fault(&self) -> Option<String> {
        let request = PullRequest(tempfile::tempdir().unwrap());
        request.git("init -q -b base");
        self.origin
            .iter()
            .for_each(|url| drop(request.git(&format!("remote add origin {url}"))));
        for (tag, files) in &self.tags {
            request.commit(&listed(files));
            request.git(&format!("tag {tag}"));
        }
        request.commit(&listed(&self.old));
        request.git("branch request");
        request.commit(&listed(&self.meanwhile));
        request.git("checkout -q request");
        request.commit(&listed(&self.new));
        let Outcome {
            code,
            stdout,
            stderr,
        } = run(&mut request.command(&self.args), "");
        let says = |pattern: &String| {
            Regex::new(pattern)
                .unwrap()
                .is_match(&format!("{stdout}{stderr}"))
        };
        let is_kept = |name: &String| {
            std::fs::read_to_string(request.path().join(name)).ok() == self.new[name]
        };
        let passes = code == self.exit
            && self.says.iter().all(says)
            && !self.says_not.iter().any(says)
            && self.keeps.iter().all(is_kept);
        (!passes).then(|| {
            format!(
                "{}: {}\nexit {code}\n{stdout}{stderr}",
                self.name, self.story
            )
        })
    }
}

/// Plays the cases whose most demanding flag is this one.
fn play(flag: Option<&str>) {
    let files = std::fs::read_dir(repository("tests/data/pull-requests")).unwrap();
    let texts = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let cases = texts
        .flat_map(|text| yaml_documents::<Case>(&text))
        .flat_map(Case::in_each_mode)
        .filter(|case| {
            ["--rehearse", "--render"]
                .into_iter()
                .find(|it| case.args.contains(it))
                == flag
        });
    let faults: Vec<_> = cases.filter_map(|case| case.fault()).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn plain_cases() {
    play(None);
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn rendered_cases() {
    play(Some("--render"));
}

#[test]
#[ignore = "needs Helm, kustomize and a control plane"]
fn rehearsed_cases() {
    play(Some("--rehearse"));
}
