//! Checks the layers of `src` against what each file imports.
//!
//! `src/lib.rs` lists the top-level modules in rows. A module may import only from its own row and the rows above it,
//! no files may import each other in a circle, and the first rows may have no input, output or clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::support::repository;

/// How many rows, from the top, have no input, output or clock.
const PURE_ROWS: usize = 5;

/// An inline test module, which is taken to reach to the end of its file.
static INLINE_TESTS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?s)#\[cfg\(test\)\]\nmod \w+ \{.*"));
/// The declaration of a file or folder that only the tests compile.
static TEST_ONLY_MODULE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"#\[cfg\(test\)\]\n(?:pub )?mod (?<name>\w+);"));
static COMMENT_OR_STRING: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?m)^\s*//.*$|"(?:[^"\\\n]|\\.)*""#));
static USE_ITEM: LazyLock<Regex> = LazyLock::new(|| regex(r"\buse (?<tree>[^;]+);"));
/// A name, a brace or a comma in a `use` item.
static USE_TOKEN: LazyLock<Regex> = LazyLock::new(|| regex(r"\w+|[{},]"));
/// A path in an expression or a type, such as `crate::rules::all`.
static INLINE_PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"\b[a-z_]+(?:::\w+)+"));
/// A path that has input, output or a clock. `use std as s` counts too, since it would hide the others.
static IMPURE_PATH: LazyLock<Regex> = LazyLock::new(|| {
    let crates = r"^(tokio|kube|hyper|tracing|tempfile|ignore|anstream|indicatif)(::|$)";
    let standard_library = r"^std(::(fs|io|net|env|process|thread|os|as)\b|$)";
    let clocks = r"\b(SystemTime|Instant|(Timestamp|Zoned)::now)\b";
    regex(&format!("{crates}|{standard_library}|{clocks}"))
});
/// A macro that prints, or a call that reads the clock.
static IMPURE_CALL: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\b(e?print(ln)?|dbg)!|\b[A-Z]\w+::now\b"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

/// The segments of a Rust path, as in `["rules", "data", "loss"]`.
type RustPath = Vec<String>;

/// For each node, the nodes that it imports.
type Graph<T> = BTreeMap<T, BTreeSet<T>>;

/// The code of each module, less its tests, comments and strings.
struct Sources {
    modules: BTreeMap<RustPath, String>,
}

impl Sources {
    fn of_this_crate() -> Self {
        let root = repository("src");
        let mut files = BTreeMap::new();
        for entry in ignore::Walk::new(&root) {
            let path = entry.unwrap().into_path();
            if path.is_file() {
                let name = path.strip_prefix(&root).unwrap().display().to_string();
                files.insert(name, std::fs::read_to_string(&path).unwrap());
            }
        }
        Self::of(files)
    }

    /// `files` gives the name of each file, relative to `src`, and its text.
    fn of<T: AsRef<str>>(files: impl IntoIterator<Item = (T, T)>) -> Self {
        let mut modules = BTreeMap::new();
        let mut test_only = Vec::new();
        for (name, text) in files {
            let module = module_of_file(name.as_ref());
            for declaration in TEST_ONLY_MODULE.captures_iter(text.as_ref()) {
                test_only.push(child_of(&module, &declaration["name"]));
            }
            let without_tests = INLINE_TESTS.replace(text.as_ref(), "");
            let code = COMMENT_OR_STRING.replace_all(&without_tests, "");
            modules.insert(module, code.into_owned());
        }
        for test_module in &test_only {
            modules.retain(|module, _| !module.starts_with(test_module));
        }
        Self { modules }
    }

    /// The module that defines what `path` names when it is written in `written_in`, behind any re-exports. There is
    /// none if the path leads to another crate.
    fn resolve(&self, written_in: &RustPath, path: &[String]) -> Option<RustPath> {
        let mut module = written_in.clone();
        for (position, segment) in path.iter().enumerate() {
            let child = child_of(&module, segment);
            match segment.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => {
                    module.pop();
                }
                _ if self.modules.contains_key(&child) => module = child,
                _ if position == 0 => return None,
                item => return self.defining_module(module, item),
            }
        }
        Some(module)
    }

    /// The module that defines `item`, which `module` either defines itself or re-exports.
    fn defining_module(&self, module: RustPath, item: &str) -> Option<RustPath> {
        let used = used_paths(self.modules.get(&module)?);
        let reexport = used
            .iter()
            .find(|path| path.last().is_some_and(|last| last == item));
        let origin = reexport.and_then(|path| self.resolve(&module, path));
        Some(origin.unwrap_or(module))
    }

    fn imports(&self) -> Graph<RustPath> {
        let mut imports = Graph::new();
        for (module, code) in &self.modules {
            let imported: BTreeSet<RustPath> = mentioned_paths(code)
                .iter()
                .filter_map(|path| self.resolve(module, path))
                .filter(|imported| imported != module)
                .collect();
            imports.insert(module.clone(), imported);
        }
        imports
    }

    /// A sentence for each import that goes against the rows or is part of a circle.
    fn faults(&self, rows: &[Vec<&str>]) -> Vec<String> {
        let imports = self.imports();
        let top_level_imports = between_top_level_modules(&imports);
        let mut faults = Vec::new();
        for (importer, all_imported) in &imports {
            for imported in all_imported {
                let Some(importer_row) = row_of(rows, importer) else {
                    continue;
                };
                let Some(imported_row) = row_of(rows, imported) else {
                    continue;
                };
                let fault = if imported_row > importer_row {
                    "from a row below"
                } else if reaches(&imports, imported, importer) {
                    "which leads back to it"
                } else if importer[0] != imported[0]
                    && reaches(&top_level_imports, &imported[0], &importer[0])
                {
                    "whose module leads back to its own"
                } else {
                    continue;
                };
                faults.push(format!(
                    "{} imports {}, {fault}",
                    importer.join("/"),
                    imported.join("/")
                ));
            }
        }
        faults
    }
}

fn module_of_file(name: &str) -> RustPath {
    name.trim_end_matches(".rs")
        .split('/')
        .filter(|segment| *segment != "mod")
        .map(String::from)
        .collect()
}

fn child_of(module: &[String], name: &str) -> RustPath {
    let mut child = module.to_vec();
    child.push(name.to_owned());
    child
}

fn between_top_level_modules(imports: &Graph<RustPath>) -> Graph<String> {
    let mut graph: Graph<String> = Graph::new();
    for (importer, imported) in imports {
        let imported_top_levels = imported.iter().filter_map(|module| module.first().cloned());
        let entry = graph.entry(importer[0].clone()).or_default();
        entry.extend(imported_top_levels);
    }
    graph
}

/// Whether any chain of imports goes from `start` to `goal`.
fn reaches<T: Ord>(graph: &Graph<T>, start: &T, goal: &T) -> bool {
    let mut reached = BTreeSet::from([start]);
    let mut to_visit = vec![start];
    while let Some(node) = to_visit.pop() {
        for next in graph.get(node).into_iter().flatten() {
            if reached.insert(next) {
                to_visit.push(next);
            }
        }
    }
    reached.contains(goal)
}

/// Each path that `code` names, in a `use` item or elsewhere.
fn mentioned_paths(code: &str) -> Vec<RustPath> {
    let mut paths = used_paths(code);
    let body = USE_ITEM.replace_all(code, "");
    for inline in INLINE_PATH.find_iter(&body) {
        paths.push(inline.as_str().split("::").map(String::from).collect());
    }
    paths
}

/// Each path of the `use` items in `code`.
fn used_paths(code: &str) -> Vec<RustPath> {
    USE_ITEM
        .captures_iter(code)
        .flat_map(|item| flatten_use_tree(&item["tree"]))
        .collect()
}

/// Turns `a::{b, c::d}` into the paths `a::b` and `a::c::d`.
fn flatten_use_tree(tree: &str) -> Vec<RustPath> {
    let mut paths = Vec::new();
    let mut path = RustPath::new();
    // For each open brace, this holds the length of the prefix that the paths inside it share.
    let mut prefix_lengths = Vec::new();
    // The added comma ends the last path like every other.
    for token in USE_TOKEN.find_iter(&format!("{tree},")) {
        match token.as_str() {
            "{" => prefix_lengths.push(path.len()),
            "," | "}" => {
                if path.len() > prefix_lengths.last().copied().unwrap_or(0) {
                    paths.push(path.clone());
                }
                if token.as_str() == "}" {
                    prefix_lengths.pop();
                }
                path.truncate(prefix_lengths.last().copied().unwrap_or(0));
            }
            name => path.push(name.to_owned()),
        }
    }
    paths
}

/// What `code` uses that has input, output or a clock, under whatever name it is imported.
fn impurities(code: &str) -> Vec<String> {
    let mut found: Vec<String> = mentioned_paths(code)
        .iter()
        .map(|path| path.join("::"))
        .filter(|path| IMPURE_PATH.is_match(path))
        .collect();
    for call in IMPURE_CALL.find_iter(code) {
        found.push(call.as_str().to_owned());
    }
    found
}

fn read_lib() -> String {
    std::fs::read_to_string(repository("src/lib.rs")).unwrap()
}

/// The names of the modules in each row. A blank line in `lib.rs` starts a row.
fn rows(lib: &str) -> Vec<Vec<&str>> {
    let mut rows = Vec::new();
    for paragraph in lib.split("\n\n") {
        if paragraph.starts_with("mod ") {
            let names = paragraph
                .lines()
                .map(|line| line.trim_start_matches("mod ").trim_end_matches(';'));
            rows.push(names.collect());
        }
    }
    rows
}

fn row_of(rows: &[Vec<&str>], module: &RustPath) -> Option<usize> {
    let top_level = module.first()?.as_str();
    rows.iter().position(|row| row.contains(&top_level))
}

#[test]
fn no_module_imports_from_below_and_no_files_import_each_other_in_a_circle() {
    let sources = Sources::of_this_crate();
    let lib = read_lib();
    let rows = rows(&lib);

    // If the regexes ever stop matching, these two keep the test from passing on nothing.
    assert_eq!(rows.len(), 10);
    let import_count: usize = sources.imports().values().map(BTreeSet::len).sum();
    assert!(import_count > 500, "{import_count}");

    let faults = sources.faults(&rows);
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_first_five_rows_have_no_input_output_or_clock() {
    let lib = read_lib();
    let rows = rows(&lib);
    for (module, code) in Sources::of_this_crate().modules {
        if row_of(&rows, &module).is_some_and(|row| row < PURE_ROWS) {
            let found = impurities(&code);
            assert!(found.is_empty(), "{module:?}: {found:?}");
        }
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
fn a_folder_of_tests_may_import_anything() {
    let sources = Sources::of([
        ("low/mod.rs", "#[cfg(test)]\nmod tests;"),
        ("low/tests/mod.rs", "mod first;"),
        ("low/tests/first.rs", "use crate::high::run;"),
        ("high.rs", "pub fn run() {}"),
    ]);
    let faults = sources.faults(&[vec!["low"], vec!["high"]]);
    assert!(faults.is_empty(), "{faults:?}");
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
        assert!(!impurities(code).is_empty(), "{code}");
    }
    let pure = "use std::{fmt, time::Duration}; use jiff::Timestamp;";
    assert_eq!(impurities(pure), Vec::<String>::new());
}
