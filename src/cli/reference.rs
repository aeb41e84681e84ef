//! Writes `docs/cli.md` from clap's definitions of the commands, and checks the examples in their help.

use std::fmt::Write;

use clap::{Arg, CommandFactory, Parser};

use super::{Command, EXIT_CODES};
use crate::testing::assert_generated;

const INTRODUCTION: &str = "# Commands and flags

<!-- scripts/generate writes this page from the definitions of the flags. Do not edit it. -->

This page lists every command and flag. `gitops-guard COMMAND --help` prints the same.
";

/// The commands, without the `help` command that clap adds.
fn commands() -> Vec<clap::Command> {
    let mut program = Command::command().disable_help_subcommand(true);
    program.build();
    program.get_subcommands().cloned().collect()
}

/// The lines of a command's examples, with their comments.
fn example_lines(command: &clap::Command) -> Vec<String> {
    let Some(examples) = command.get_after_help() else {
        return Vec::new();
    };
    let text = examples.to_string();
    let below_heading = text.lines().skip(1);
    below_heading.map(|line| line.trim().to_owned()).collect()
}

fn section(command: &clap::Command) -> String {
    let name = command.get_name();
    let about = command.get_about().unwrap();
    let usage = command.clone().render_usage().to_string();
    let usage = usage.trim_start_matches("Usage: ");
    let mut text = format!("\n## gitops-guard {name}\n\n{about}.\n\n```text\n{usage}\n```\n");

    let examples = example_lines(command);
    if !examples.is_empty() {
        writeln!(text, "\n```sh\n{}\n```", examples.join("\n")).unwrap();
    }

    text.push_str("\n| argument | meaning |\n| --- | --- |\n");
    let positionals = command.get_positionals();
    let flags = command.get_arguments().filter(|flag| !flag.is_positional());
    for argument in positionals.chain(flags) {
        if argument.is_hide_set() || argument.get_id() == "help" {
            continue;
        }
        let spelling = in_table(&spelling(argument));
        let meaning = in_table(&meaning(argument));
        writeln!(text, "| `{spelling}` | {meaning} |").unwrap();
    }
    text
}

/// An argument as it is typed, such as `-n, --namespace <NAME>`.
fn spelling(argument: &Arg) -> String {
    match (argument.get_short(), argument.get_long()) {
        (Some(short), Some(_)) => format!("-{short}, {argument}"),
        _ => argument.to_string(),
    }
}

/// An argument's help, followed by its possible values, its default and its environment variable.
fn meaning(argument: &Arg) -> String {
    let mut sentences = Vec::new();
    if let Some(help) = argument.get_long_help().or(argument.get_help()) {
        sentences.push(help.to_string().trim_end_matches('.').to_owned());
    }
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let names: Vec<&str> = values
            .iter()
            .map(clap::builder::PossibleValue::get_name)
            .collect();
        if !names.is_empty() {
            sentences.push(format!("It is one of `{}`", names.join("`, `")));
        }
        if let Some(default) = argument.get_default_values().first()
            && !argument.is_hide_default_value_set()
        {
            sentences.push(format!("The default is `{}`", default.display()));
        }
    }
    if let Some(variable) = argument.get_env() {
        sentences.push(format!("`{}` sets it too", variable.display()));
    }
    format!("{}.", sentences.join(". "))
}

/// A cell of a Markdown table ends at a line break or a vertical bar.
fn in_table(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|")
}

#[test]
fn the_reference_page_is_current() {
    let commands = commands();
    let mut page = format!("{INTRODUCTION}\n{EXIT_CODES}\n\n");
    page.push_str("| command | what it does |\n| --- | --- |\n");
    for command in &commands {
        let name = command.get_name();
        let about = command.get_about().unwrap();
        writeln!(page, "| [`{name}`](#gitops-guard-{name}) | {about}. |").unwrap();
    }
    for command in &commands {
        page.push_str(&section(command));
    }
    assert_generated("docs/cli.md", &page);
}

#[test]
fn every_example_is_a_valid_command_line() {
    let lines: Vec<String> = commands().iter().flat_map(example_lines).collect();
    assert!(!lines.is_empty());
    for line in lines.iter().filter(|line| !line.starts_with('#')) {
        if let Err(error) = Command::try_parse_from(line.split(' ')) {
            panic!("{line}: {error}");
        }
    }
}
