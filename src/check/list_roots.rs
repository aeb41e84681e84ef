//! Prints the roots that `check` finds in a repository, and whether each renders, for `--list-roots`.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::coverage::missing_inputs;
use super::options::Options;
use crate::model::Release;
use crate::object::text::printable;
use crate::output::{self, ReportFormat, counted};
use crate::render::{self, Root, Side};
use crate::repo::Change;

const MAX_LINE_BYTES: usize = 1_000;

#[derive(Serialize)]
struct ListedRoot {
    root: String,
    cluster: String,
    file: String,
    /// Whether anything may apply the root.
    used: bool,
    renders: bool,
    objects: usize,
    /// Why the root does not render, or what it renders without.
    problem: Option<String>,
}

pub fn print(change: &Change, options: &Options) -> Result<()> {
    let release = options.release.unwrap_or(Release::NEWEST_KNOWN);
    let rendering = render::render(change, &options.rendering, release)?;
    let mut roots: Vec<ListedRoot> = rendering
        .roots(Side::After)
        .filter(|root| root.needs_comparison() && !root.is_plain_file())
        .map(|root| ListedRoot::new(change, root))
        .collect();
    roots.sort_by(|a, b| a.cluster.cmp(&b.cluster).then_with(|| a.root.cmp(&b.root)));

    if matches!(options.outputs.format, ReportFormat::Json) {
        return output::print_json(&roots);
    }
    let mut text = String::new();
    for root in &roots {
        text.push_str(&printable(&root.to_string(), MAX_LINE_BYTES));
        text.push('\n');
    }
    let rendered = roots.iter().filter(|root| root.renders).count();
    let total = counted(roots.len(), "application");
    output::print(&format!("{text}{rendered} of {total} can be rendered.\n"))
}

impl ListedRoot {
    fn new(change: &Change, root: Root<'_>) -> Self {
        let problem = match root.failure() {
            Some(failure) => Some(failure.to_string()),
            None => missing_inputs(root).map(|inputs| format!("without {inputs}")),
        };
        Self {
            root: root.name(),
            cluster: root.shown_cluster().to_owned(),
            file: change.after.display_name(root.declaring_file()),
            used: !root.is_unused(),
            renders: root.is_rendered(),
            objects: root.objects().len(),
            problem,
        }
    }
}

impl fmt::Display for ListedRoot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({}): ", self.cluster, self.root, self.file)?;
        if self.renders {
            write!(f, "renders {}", counted(self.objects, "object"))?;
        } else {
            f.write_str("cannot be rendered")?;
        }
        if !self.used {
            f.write_str("; nothing syncs it")?;
        }
        if let Some(problem) = &self.problem {
            write!(f, "; {problem}")?;
        }
        Ok(())
    }
}
