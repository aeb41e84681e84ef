//! What `--render` does not do for a pull request. All that these name is in the test's own folders.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::json;

use super::pull_request::{CHART, LOCAL_CHART, PullRequest, application, claim, flux, release};
use crate::support::{assert_has, run, save, tool};

const RENDER: &str = ". --render";

#[test]
#[ignore = "needs Helm and kustomize"]
fn reads_no_file_outside_the_repository() {
    let outside = tempfile::tempdir().unwrap();
    save(outside.path(), "a.yaml", &claim("store", "private"));
    let absolute = outside.path().join("a.yaml").display().to_string();
    let climbing = format!(
        "../../{}/a.yaml",
        outside.path().file_name().unwrap().display()
    );
    for path in [&*absolute, &climbing, "link"] {
        for form in [
            "resources: [@]",
            "{resources: [a.yaml], patches: [{path: @}]}",
            "configMapGenerator: [{name: a, files: [k=@]}]",
        ] {
            let base = [
                ("app/kustomization.yaml", "resources: [a.yaml]"),
                ("app/a.yaml", &claim("store", "quick")),
            ];
            let request = PullRequest::new(
                &base,
                &[("app/kustomization.yaml", &form.replace('@', path))],
            );
            symlink(&absolute, request.path().join("app/link")).unwrap();
            let said = request.check(RENDER).exits(2).stdout;
            assert!(
                said.contains("leads outside the repository") && !said.contains("private"),
                "{said}"
            );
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
        &[
            ("kustomization.yaml", "generators: [f.yaml]"),
            ("f.yaml", function),
            ("run", &script),
        ],
    );
    std::fs::set_permissions(request.path().join("run"), PermissionsExt::from_mode(0o755)).unwrap();
    assert_has(
        &request.check(RENDER).ok(),
        &["without the plugin Function f"],
    );

    let named = release(
        LOCAL_CHART,
        &format!("releaseName: --output-dir={}", marks.path().display()),
    );
    let request = PullRequest::new(&CHART, &[("db.yaml", &named)]);
    assert_has(
        &request.check(RENDER).exits(2).stdout,
        &["was not rendered", "release name"],
    );
    assert_eq!(marks.path().read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_render_has_a_time_limit() {
    let slow = "{{ range until 30000 }}{{ range until 30000 }}{{ end }}{{ end }}";
    let request = PullRequest::new(
        &[CHART[0], ("chart/templates/a.yaml", slow)],
        &[("db.yaml", &release(LOCAL_CHART, ""))],
    );
    assert_has(
        &request
            .check(". --render --render-timeout 300ms")
            .exits(2)
            .stdout,
        &["helm took more than 300ms"],
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn shows_no_value_that_comes_from_a_secret() {
    let secret = |value| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: s, namespace: flux-system}}\nstringData:\n  CLASS: {value}\n"
        )
    };
    let root = flux(
        "shop",
        "./app",
        "postBuild: {substituteFrom: [{kind: Secret, name: s}]}",
    );
    let base = [
        ("flux.yaml", &*root),
        ("s.yaml", &secret("hunter2")),
        ("app/a.yaml", &claim("store", "${CLASS}")),
    ];
    let said = PullRequest::new(&base, &[("s.yaml", &secret("hunter3"))])
        .check(RENDER)
        .exits(1)
        .stdout;
    assert!(
        said.contains("s.yaml:5") && said.contains("(from a Secret)") && !said.contains("hunter"),
        "{said}"
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn names_a_missing_program_and_makes_do_with_kubectl() {
    let programs = tempfile::tempdir().unwrap();
    let paths = std::env::var_os("PATH").unwrap();
    let git = std::env::split_paths(&paths)
        .map(|folder| folder.join("git"))
        .find(|git| git.is_file())
        .unwrap();
    symlink(git, programs.path().join("git")).unwrap();
    let check = |request: &PullRequest| {
        run(
            request
                .command(". --render --git-base base")
                .env("PATH", programs.path()),
            "",
        )
    };

    let overlay = [
        ("kustomization.yaml", "resources: [a.yaml]"),
        ("a.yaml", &claim("store", "quick")),
    ];
    let built = PullRequest::new(&overlay, &[("a.yaml", &claim("store", "slow"))]);
    assert_has(
        &check(&built).exits(2).stderr,
        &["--render needs kustomize or kubectl on the PATH"],
    );
    symlink(
        Path::new(tool("kubectl", None).get_program()),
        programs.path().join("kubectl"),
    )
    .unwrap();
    assert_has(&check(&built).exits(1).stdout, &["spec.storageClassName"]);
    let templated = PullRequest::new(&CHART, &[("db.yaml", &release(LOCAL_CHART, ""))]);
    assert_has(
        &check(&templated).exits(2).stderr,
        &["--render needs helm on the PATH"],
    );
}

#[test]
fn follows_no_link_out_of_the_repository() {
    let (outside, exported) = (
        tempfile::tempdir().unwrap(),
        claim("private, uid: a", "quick"),
    );
    save(outside.path(), "a.yaml", &exported);
    let request = PullRequest::new(&[], &[]);
    symlink(
        outside.path().join("a.yaml"),
        request.path().join("file.yaml"),
    )
    .unwrap();
    symlink(outside.path(), request.path().join("folder")).unwrap();
    for path in [".", "file.yaml", "folder", "folder/a.yaml"] {
        let said = format!("{:?}", request.check(&format!("{path} --fix")).exits(2));
        assert!(
            said.contains("leads outside the repository") && !said.contains("private"),
            "{path}: {said}"
        );
    }
    assert_eq!(
        std::fs::read_to_string(outside.path().join("a.yaml")).unwrap(),
        exported
    );
}

#[test]
fn aliases_have_a_budget_for_the_whole_run() {
    let levels =
        (1..6).map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(14)));
    let bomb = |name| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  a0: &a0 x\n{}",
            String::from_iter(levels.clone())
        )
    };
    let files: Vec<_> = (0..10).map(|n| (format!("{n}.yaml"), bomb(n))).collect();
    let request = PullRequest::new(
        &[],
        &Vec::from_iter(files.iter().map(|(name, text)| (&**name, &**text))),
    );
    assert_has(
        &request.check(".").exits(2).stderr,
        &["past the budget of a run: its aliases expand"],
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_chart_that_declares_itself_is_stopped() {
    let own = application("shop", "source: {repoURL: r, path: chart}");
    let twice = format!(
        "{{{{ range until 2 }}}}\n---\n{}{{{{ end }}}}",
        own.replace("name: db", "name: '{{ $.Release.Name }}{{ . }}'")
    );
    let request = PullRequest::new(
        &[],
        &[
            CHART[0],
            ("chart/templates/a.yaml", &twice),
            ("app.yaml", &own),
        ],
    );
    assert_has(
        &request.check(RENDER).exits(2).stderr,
        &["past the budget of a run", "copies of themselves"],
    );
}

/// Every field that names a file gets paths and addresses in odd spellings, beside folders that imitate the stage.
#[test]
#[ignore = "needs Helm and kustomize"]
fn no_spelling_leads_kustomize_to_a_file_or_an_address_outside() {
    let (outside, listener) = (
        tempfile::tempdir().unwrap(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    listener.set_nonblocking(true).unwrap();
    save(outside.path(), "a.yaml", &claim("private", "quick"));
    let (url, file) = (
        format!("http://{}/a.yaml", listener.local_addr().unwrap()),
        outside.path().join("a.yaml").display().to_string(),
    );
    let lure = json!({"resources": [url, file]}).to_string();
    let targets = [
        &*url,
        &file,
        "../x/kustomization.yaml",
        "../0/kustomization.yaml",
        ".copies/x",
        "0",
        "../../..",
    ];
    let forms = [
        r#"{"resources": [@, ".copies/x/kustomization.yaml"], "configMapGenerator": [{"name": "a", "files": ["../x/kustomization.yaml"]}]}"#,
        r#"{"resources": ["a.yaml"], "patches": [{"path": @}]}"#,
        r#"{"resources": ["a.yaml"], "patchesStrategicMerge": [@]}"#,
        r#"{"resources": ["a.yaml"], "replacements": [{"PATH": @}]}"#,
        r#"{"resources": ["a.yaml"], "transformers": [@], "crds": [@]}"#,
        r#"{"resources": ["a.yaml"], "transformers": ["plugin.json"]}"#,
        r#"{"secretGenerator": [{"name": "a", "envs": [@], "files": [@]}]}"#,
    ];
    let mut random = fastrand::Rng::with_seed(20);
    let mut files = vec![
        ("x/kustomization.yaml".to_owned(), lure.clone()),
        ("0/kustomization.yaml".to_owned(), lure),
    ];
    for app in 0..70 {
        let [before, after] = [
            &["", "", " ", "\n", "k=", "./"],
            &["", "#\n", "\n", "?a={", " ", "#\r\n"],
        ]
        .map(|all| all[random.usize(..6)]);
        let target = if app < forms.len() {
            format!("{url}#\n")
        } else {
            [before, targets[random.usize(..targets.len())], after].concat()
        };
        let plugin = json!({"apiVersion": "builtin", "kind": "PatchStrategicMergeTransformer", "metadata": {"name": "a"}, "paths": [target]});
        let own = [
            (
                "kustomization.yaml",
                forms[app % forms.len()].replace('@', &json!(target).to_string()),
            ),
            ("a.yaml", claim("store", "quick")),
            ("plugin.json", plugin.to_string()),
            (
                ".copies/x/kustomization.yaml/kustomization.yaml",
                "resources: []".to_owned(),
            ),
        ];
        files.extend(own.map(|(name, text)| (format!("app{app}/{name}"), text)));
    }
    let request = PullRequest::new(
        &[],
        &Vec::from_iter(files.iter().map(|(name, text)| (&**name, &**text))),
    );
    let said = request
        .check(". --render --offline --render-timeout 5s")
        .stdout;
    assert!(
        said.contains("The change affects ") && !said.contains("private"),
        "{said}"
    );
    assert_eq!(
        listener.accept().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
}

/// The value has odd characters, and goes through a function of Helm's and a `ConfigMap` on its way.
#[test]
#[ignore = "needs Helm and kustomize"]
fn no_form_of_a_secret_is_shown() {
    let mut random = fastrand::Rng::with_seed(20);
    for function in ["toString", "b64enc", "upper", "trunc 9", "repeat 30"] {
        let odd = ["\"", "\\", "é", "<"][random.usize(..4)];
        let secret = |end| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"A": format!("hunter{end}{odd}")}});
        let values = "{apiVersion: v1, kind: ConfigMap, metadata: {name: v, namespace: shop}, data: {class: 'x ${A}'}}";
        let release = release(
            LOCAL_CHART,
            "valuesFrom: [{kind: ConfigMap, name: v, valuesKey: class, targetPath: class, literal: true}]",
        );
        let template = claim(
            "store",
            &format!("{{{{ .Values.class | {function} | quote }}}}"),
        );
        let root = flux(
            "shop",
            "./app",
            "postBuild: {substituteFrom: [{kind: Secret, name: s}]}",
        );
        let old = secret("a").to_string();
        let base = [
            CHART[0],
            (CHART[2].0, &template),
            ("app/v.yaml", values),
            ("app/db.yaml", &release),
            ("flux.yaml", &root),
            ("s.json", &old),
        ];
        let said = PullRequest::new(&base, &[("s.json", &secret("b").to_string())])
            .check(RENDER)
            .exits(1)
            .stdout;
        assert!(
            said.contains("(from a Secret)")
                && !said.contains("live ")
                && !said.to_lowercase().contains("hunter"),
            "{said}"
        );
    }
}
