//! The rows of `src/lib.rs`, held against what each file imports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::support::repository;

/// As in `["rules", "data", "loss"]`.
type Module = Vec<String>;

static TESTS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)#\[cfg\(test\)\]\nmod \w+ \{.*").unwrap());
static TEST_FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"#\[cfg\(test\)\]\n(?:pub )?mod (\w+);").unwrap());
static TEXT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)^\s*//.*$|"(?:[^"\\\n]|\\.)*""#).unwrap());
static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\buse ([^;]+);").unwrap());
static INLINE_PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[a-z_]+(?:::\w+)+").unwrap());

/// The code of each module, less its tests, comments and strings.
struct Sources(BTreeMap<Module, String>);

impl Sources {
    fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let module = |(name, code): (&str, &str)| {
            let path = name
                .trim_end_matches(".rs")
                .split('/')
                .filter(|part| *part != "mod")
                .map(String::from);
            (
                path.collect(),
                TEXT.replace_all(&TESTS.replace(code, ""), "").into_owned(),
            )
        };
        let files = Vec::from_iter(files);
        let mut modules: BTreeMap<Module, String> = files.iter().copied().map(module).collect();
        for (parent, code) in files.iter().map(|file| (module(*file).0, file.1)) {
            TEST_FILE
                .captures_iter(code)
                .for_each(|it| drop(modules.remove(&[&parent[..], &[it[1].to_owned()]].concat())));
        }
        Self(modules)
    }

    /// The file that defines what `path` names in `from`, behind any re-exports.
    fn resolve(&self, from: &Module, path: &[String]) -> Option<Module> {
        let mut at = from.clone();
        for (position, name) in path.iter().enumerate() {
            match &**name {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self
                    .0
                    .contains_key(&[&at[..], std::slice::from_ref(name)].concat()) =>
                {
                    at.push(name.clone())
                }
                _ if position == 0 => return None,
                _ => {
                    let reexport =
                        imported(self.0.get(&at)?).find(|path| path.last() == Some(name));
                    return reexport
                        .and_then(|path| self.resolve(&at, &path))
                        .or(Some(at));
                }
            }
        }
        Some(at)
    }

    fn imports(&self) -> BTreeSet<(Module, Module)> {
        let mut pairs = BTreeSet::new();
        for (module, code) in &self.0 {
            let body = USE.replace_all(code, "");
            let inline = INLINE_PATH
                .find_iter(&body)
                .map(|path| path.as_str().split("::").map(String::from).collect());
            let targets = imported(code)
                .chain(inline)
                .filter_map(|path| self.resolve(module, &path));
            pairs.extend(
                targets
                    .filter(|target| target != module)
                    .map(|target| (module.clone(), target)),
            );
        }
        pairs
    }

    fn faults(&self, rows: &[Vec<&str>]) -> Vec<String> {
        let row = |module: &Module| {
            rows.iter()
                .position(|row| module.first().is_some_and(|top| row.contains(&&**top)))
        };
        let imports = self.imports();
        let tops = BTreeSet::from_iter(imports.iter().map(|(from, to)| (from.first(), to.first())));
        let fault = |(from, to): &(Module, Module)| {
            let (from_row, to_row) = (row(from)?, row(to)?);
            let what = if to_row > from_row {
                "from a row below"
            } else if leads(&imports, to, from) {
                "which leads back to it"
            } else if from[0] != to[0] && leads(&tops, &to.first(), &from.first()) {
                "whose module leads back to its own"
            } else {
                return None;
            };
            Some(format!(
                "{} imports {}, {what}",
                from.join("/"),
                to.join("/")
            ))
        };
        imports.iter().filter_map(fault).collect()
    }
}

/// Whether any chain of imports goes from one to the other.
fn leads<T: Ord>(imports: &BTreeSet<(T, T)>, from: &T, to: &T) -> bool {
    let (mut reached, mut waiting) = (BTreeSet::from([from]), vec![from]);
    while let Some(at) = waiting.pop() {
        let next = imports
            .iter()
            .skip_while(|(from, _)| from < at)
            .take_while(|(from, _)| from == at);
        waiting.extend(next.map(|(_, to)| to).filter(|to| reached.insert(to)));
    }
    reached.contains(to)
}

/// What a file uses that has input, output or a clock, under whatever name it is imported.
fn effects(code: &str) -> Vec<String> {
    static EFFECT: LazyLock<Regex> = LazyLock::new(|| {
        let crates = "tokio|kube|hyper|tracing|tempfile|ignore|anstream|indicatif";
        let clocks = r"SystemTime|Instant|(Timestamp|Zoned)::now";
        Regex::new(&format!(
            r"^(({crates})(::|$)|std(::(fs|io|net|env|process|thread|os|as)\b|$))|\b({clocks})\b"
        ))
        .unwrap()
    });
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b(e?print(ln)?|dbg)!|\b[A-Z]\w+::now\b").unwrap());
    let body = USE.replace_all(code, "");
    let paths = imported(code)
        .map(|path| path.join("::"))
        .chain(INLINE_PATH.find_iter(&body).map(|it| it.as_str().into()));
    paths
        .filter(|path| EFFECT.is_match(path))
        .chain(CALL.find_iter(&body).map(|it| it.as_str().into()))
        .collect()
}

/// Each path of the `use` items in `code`.
fn imported(code: &str) -> impl Iterator<Item = Vec<String>> {
    USE.captures_iter(code).flat_map(|item| {
        let (mut paths, mut path, mut depths) = (Vec::new(), Vec::new(), Vec::new());
        for token in
            format!("{},", item[1].replace("::", " ")).split_inclusive([' ', '\n', '{', '}', ','])
        {
            let word = token.trim_matches(|c: char| !c.is_alphanumeric() && c != '_');
            path.extend((!word.is_empty()).then(|| word.to_owned()));
            if token.ends_with('{') {
                depths.push(path.len());
            } else if token.ends_with([',', '}']) {
                paths.extend(
                    (path.len() > depths.last().copied().unwrap_or(0)).then(|| path.clone()),
                );
                depths.pop_if(|_| token.ends_with('}'));
                path.truncate(depths.last().copied().unwrap_or(0));
            }
        }
        paths
    })
}

fn source_files() -> Vec<(String, String)> {
    let files = ignore::Walk::new(repository("src"))
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.is_file());
    let name = |path: &std::path::Path| {
        path.strip_prefix(repository("src"))
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    };
    files
        .map(|path| (name(&path), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// A blank line in `lib.rs` starts a row.
fn rows(lib: &str) -> Vec<Vec<&str>> {
    let groups = lib.split("\n\n").filter(|group| group.starts_with("mod "));
    groups
        .map(|group| {
            group
                .lines()
                .map(|line| line["mod ".len()..].trim_end_matches(';'))
                .collect()
        })
        .collect()
}

#[test]
fn no_module_imports_from_below_and_no_files_import_each_other_in_a_circle() {
    let (files, lib) = (
        source_files(),
        std::fs::read_to_string(repository("src/lib.rs")).unwrap(),
    );
    let sources = Sources::of(files.iter().map(|(name, code)| (&**name, &**code)));
    assert!(rows(&lib).len() == 10 && sources.imports().len() > 500);
    let faults = sources.faults(&rows(&lib));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_first_five_rows_have_no_input_output_or_clock() {
    let (files, lib) = (
        source_files(),
        std::fs::read_to_string(repository("src/lib.rs")).unwrap(),
    );
    let pure = rows(&lib)[..5].concat();
    for (module, code) in Sources::of(files.iter().map(|(name, code)| (&**name, &**code))).0 {
        assert!(
            !pure.contains(&&*module[0]) || effects(&code).is_empty(),
            "{module:?}: {:?}",
            effects(&code)
        );
    }
}

#[test]
fn each_kind_of_fault_is_seen_through_reexports() {
    let sources = Sources::of([
        (
            "low/mod.rs",
            "pub use a::A; pub use b::{B, C}; pub use c::D;",
        ),
        (
            "low/a.rs",
            "use super::{self, C}; fn f() { crate::high::run() }",
        ),
        ("low/b.rs", "use crate::low::D;"),
        ("low/c.rs", "use super::A;"),
        ("high.rs", "// use crate::low::A;"),
    ]);
    let faults = sources.faults(&[vec!["low"], vec!["high"]]);
    for expected in [
        "low/a imports high, from a row below",
        "low/a imports low/b, which leads back to it",
    ] {
        assert!(faults.contains(&expected.to_owned()), "{faults:?}");
    }
}

#[test]
fn input_and_output_are_seen_however_they_are_imported() {
    for code in [
        "use std::{fmt, fs};",
        "use std::{io::{self}};",
        "use std as s;",
        "use tokio;",
        "std::env::var()",
        "dbg!(a)",
        "Timestamp::now()",
    ] {
        assert!(!effects(code).is_empty(), "{code}");
    }
    assert_eq!(
        effects("use std::{fmt, time::Duration}; use jiff::Timestamp;"),
        [""; 0]
    );
}
