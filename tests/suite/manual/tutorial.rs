//! Runs the commands of `docs/tutorial.md` on the cluster of `scripts/demo --keep`, and compares what they print with
//! what the page shows.
//!
//! In the page's `console` blocks, a line that starts with `$ ` is a command, and the lines after it are its output.

use std::process::Command;
use std::time::Duration;

use regex::Regex;

use crate::support::{Process, holds_within, repository, run};

/// The demo plays all its scenes before it hands the cluster over.
const DEMO_TIMEOUT: Duration = Duration::from_mins(5);

/// A line of output that stands for any number of lines.
const OMISSION: &str = "...";

/// The parts of the output that differ from run to run: a time, an age, a uid and a live resourceVersion.
const VARYING: [&str; 4] = [
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ",
    r"\b\d+[smh]( \d+[sm])? ago",
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r#"live "\d+""#,
];

/// A command on the page, and the output that the page shows for it.
struct Step {
    command: String,
    shown: Vec<String>,
}

impl Step {
    fn shows(&self, printed: &str) -> bool {
        let mut pattern = String::new();
        for line in &self.shown {
            if line == OMISSION {
                pattern += r"(.*\n)*";
            } else {
                pattern += &regex::escape(&comparable(line));
            }
        }
        let printed: String = printed.lines().map(comparable).collect();
        let whole_output = Regex::new(&format!("^{pattern}$")).unwrap();
        whole_output.is_match(&printed)
    }
}

/// A line without its varying parts, and with a line end in place of any trailing space.
fn comparable(line: &str) -> String {
    let varying = Regex::new(&VARYING.join("|")).unwrap();
    format!("{}\n", varying.replace_all(line.trim_end(), "*"))
}

fn steps_of(page: &str) -> Vec<Step> {
    let console_block = Regex::new(r"(?ms)^```console\n(.*?)^```$").unwrap();
    let mut steps: Vec<Step> = Vec::new();
    for block in console_block.captures_iter(page) {
        for line in block[1].lines() {
            if let Some(command) = line.strip_prefix("$ ") {
                steps.push(Step {
                    command: command.to_owned(),
                    shown: Vec::new(),
                });
            } else {
                let step = steps.last_mut().expect("output before any command");
                step.shown.push(line.to_owned());
            }
        }
    }
    steps
}

/// A running `scripts/demo --keep`.
struct Demo(Process);

impl Demo {
    fn start() -> Self {
        let mut script = Command::new(repository("scripts/demo"));
        script.arg("--keep");
        script.env("GITOPS_GUARD", env!("CARGO_BIN_EXE_gitops-guard"));
        // Other versions of Helm or Kubernetes word their errors differently.
        script.env("PINNED_TOOLS", "1");
        Self(Process::start(&mut script))
    }

    /// Waits for the `source` command that the reader is told to run in a second terminal.
    fn await_shell_setup(&mut self) -> String {
        let source_command = Regex::new(r"(?m)^ +(source \S+)\n").unwrap();
        holds_within(DEMO_TIMEOUT, || {
            self.0.has_exited() || source_command.is_match(&self.0.log())
        });
        let log = self.0.log();
        let Some(found) = source_command.captures(&log) else {
            panic!("the demo did not hand over a cluster:\n{log}");
        };
        found[1].to_owned()
    }
}

impl Drop for Demo {
    /// The script stops its servers on SIGTERM. They would outlive it if it were killed.
    fn drop(&mut self) {
        if !self.0.has_exited() {
            self.0.terminate();
            self.0.await_exit();
        }
    }
}

#[test]
#[ignore = "needs a control plane, kubectl and helm"]
fn the_commands_print_what_the_page_shows() {
    let page = std::fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let steps = steps_of(&page);
    assert!(!steps.is_empty(), "the page has no commands");

    let mut demo = Demo::start();
    let shell_setup = demo.await_shell_setup();
    for step in steps {
        // A failed setup must not leave the command to run against the developer's own cluster.
        let script = format!("exec 2>&1\n{shell_setup} || exit\n{}", step.command);
        let printed = run(Command::new("bash").args(["-c", &script]), "").stdout;
        assert!(
            step.shows(&printed),
            "$ {}\n\nThe page shows:\n{}\n\nIt printed:\n{printed}",
            step.command,
            step.shown.join("\n"),
        );
    }
}

#[test]
fn only_varying_parts_and_omitted_lines_may_differ() {
    let page = "```console\n$ stuck\nsince 2026-03-02T09:14:07Z (4s ago)\n...\n1 stuck.\n```\n";
    let step = &steps_of(page)[0];
    assert_eq!(step.command, "stuck");
    assert!(step.shows("since 2027-01-01T00:00:00Z (12s ago)\na\nb\n1 stuck.\n"));
    assert!(!step.shows("since 2027-01-01T00:00:00Z (12s ago)\n2 stuck.\n"));
    assert!(!step.shows("since 2027-01-01T00:00:00Z (12s ago)\n1 stuck.\nmore\n"));
}
