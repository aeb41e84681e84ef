//! `--list-roots`

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

use crate::object::text::printable;
use crate::output::{self, ReportFormat, Status, counted};
use crate::render::{Rendering, Root, Side};
use crate::repo::Change;

#[derive(Serialize)]
struct Listed {
    root: String,
    cluster: String,
    file: String,
    /// Whether it seems to be applied.
    used: bool,
    renders: bool,
    objects: usize,
    /// Why it does not render, or what it renders without.
    problem: Option<String>,
}

pub fn list(change: &Change, rendering: &Rendering, format: ReportFormat) -> Result<Status> {
    let listed = |root: Root| {
        let omissions: Vec<_> = root
            .rendered()
            .iter()
            .flat_map(|it| &it.omissions)
            .map(ToString::to_string)
            .collect();
        let omissions =
            (!omissions.is_empty()).then(|| format!("without {}", omissions.join(", ")));
        Listed {
            root: root.declaration.to_string(),
            cluster: root.shown_cluster().to_owned(),
            file: change.after.name(&root.state().file),
            used: !root.state().is_unused,
            renders: root.rendered().is_some(),
            objects: root.objects().len(),
            problem: root.failure().map(ToString::to_string).or(omissions),
        }
    };
    let roots = rendering
        .roots(Side::After)
        .filter(|root| root.is_asked_for() && !root.declaration.is_plain());
    let mut roots: Vec<_> = roots.map(listed).collect();
    roots.sort_by(|a, b| (&a.cluster, &a.root).cmp(&(&b.cluster, &b.root)));
    if matches!(format, ReportFormat::Json) {
        return output::json(&roots).map(|()| Status::Clean);
    }
    let mut text = String::new();
    for Listed {
        root,
        cluster,
        file,
        used,
        renders,
        objects,
        problem,
    } in &roots
    {
        let outcome = if *renders {
            format!("renders {}", counted(*objects, "object"))
        } else {
            "does not render".to_owned()
        };
        let details = [
            Some(outcome),
            (!used).then(|| "seems unused".to_owned()),
            problem.clone(),
        ];
        let line = format!(
            "{cluster}: {root} ({file}): {}",
            Vec::from_iter(details.into_iter().flatten()).join("; ")
        );
        writeln!(text, "{}", printable(&line, 1_000))?;
    }
    writeln!(
        text,
        "{} of {} render",
        roots.iter().filter(|it| it.renders).count(),
        counted(roots.len(), "root")
    )?;
    output::print(&text).map(|()| Status::Clean)
}
