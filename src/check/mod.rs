//! Finds what would break a sync or lose data, before the merge.
//!
//! `lint` looks at each file by itself. With a base, `compare` pairs each object with what it would be applied over:
//! `plain` does so for files as they stand, and `rendered` for what `render` makes of the repository. `judge` turns a
//! pair, or an object that is gone, into findings, and `answers` sets aside those that a comment answers.

mod answers;
mod comments;
mod compare;
mod copies;
mod deletion;
mod file;
mod git;
mod inputs;
mod judge;
mod layout;
mod lint;
mod live;
mod marks;
mod options;
mod plain;
mod render;
mod rendered;
mod report;
mod succession;
mod sync;
mod values;

use std::path::Path;

use anyhow::{Result, ensure};
use inputs::{Exclusions, Input};
pub use options::{Base, Options};
pub use render::Settings as RenderSettings;
use report::{Report, Totals};

use crate::output::{self, Status};

pub async fn run(options: Options) -> Result<Status> {
    let exclusions = Exclusions::new(&options.exclude)?;
    let paths = inputs::or_stdin(&options.paths)?;
    let arguments: Vec<_> = paths.iter().enumerate().map(|(number, path)| Input::named(path, number)).collect();
    let earlier = options.base.as_ref().map(|base| compare::Earlier::open(base, &arguments)).transpose()?;

    let mut report = Report::default();
    // A change may have removed the whole of what is named.
    let is_removed = |argument: &Input| earlier.as_ref().is_some_and(|earlier| earlier.had_removed(argument));
    let present: Vec<_> = arguments.iter().filter(|argument| !is_removed(argument)).cloned().collect();
    let inputs = inputs::find(&present, &exclusions, &mut report);
    let is_filter = options.fix && inputs.iter().any(Input::is_stdin);
    ensure!(
        !is_filter || inputs.len() == 1,
        "--fix takes standard input alone, since it writes the result to standard output"
    );
    let files = lint::run(&inputs, &options, &mut report)?;
    if let Some(earlier) = earlier {
        compare::run(&options, &arguments, &exclusions, earlier, files, &mut report).await?;
    }

    if options.format.is_for_forge() {
        name_from_top(&mut report.found, &arguments[0]);
    }
    let text = options.format.render(&report.found, &Totals { report: &report, has_base: options.base.is_some() })?;
    if is_filter {
        anstream::eprint!("{text}");
    } else {
        output::print(&text)?;
    }
    Ok(report.found.status())
}

fn name_from_top(report: &mut output::Report, first: &Input) {
    let Ok(top) = git::top(first.folder()) else { return };
    for name in report.files_mut().filter(|name| *name != inputs::STDIN_NAME) {
        if let Ok(inside) = inputs::resolved(Path::new(name)).strip_prefix(&top) {
            *name = if inside.as_os_str().is_empty() { ".".to_owned() } else { inside.display().to_string() };
        }
    }
}
