//! Says what was seen, and what was not.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};

use super::blame::Blame;
use super::report::{Counts, Report};
use crate::manifest::Contents;
use crate::object::text::printable;
use crate::render::{Failure, Obstacle, Omission, Rendering, Root, Settings, Side};
use crate::repo::Change;

pub fn account(
    change: &Change,
    rendering: &Rendering,
    settings: &Settings,
    report: &mut Report,
) -> Result<()> {
    report.has_base = true;
    if !change.is_from_merge_base {
        let message = "HEAD shares no commit with --git-base, so this compares with its tip; fetch more history (fetch-depth)";
        report.warn(
            &change
                .after
                .name(change.arguments().next().unwrap_or(".".as_ref())),
            None,
            message,
        );
    }
    for (name, path) in change
        .manifests(&change.before)
        .into_iter()
        .filter(|(name, _)| change.differs(name))
    {
        let problem = match path.and_then(|path| change.before.read(&path)) {
            Ok(file) => match file.contents() {
                Contents::Broken { problem, .. } if !change.before.is_in_chart(name) => {
                    problem.clone()
                }
                _ => continue,
            },
            Err(error) => error.of_file(),
        };
        // History cannot be mended, so a file that was broken then is counted, and is no error.
        if change.before.on_disk(name).is_some() {
            report.error(&change.before.name(name), None, &problem);
        } else {
            report.summary.unreadable_in_base += 1;
        }
    }
    let unchanged = || {
        rendering
            .roots(Side::After)
            .filter(|root| root.state().is_in_scope && !root.state().is_changed)
    };
    let as_written = unchanged().filter(|root| !settings.render || root.declaration.is_plain());
    let files: HashSet<_> = as_written
        .flat_map(|root| &root.node().plan.resources)
        .collect();
    let files = files
        .into_iter()
        .filter(|it| change.names(it) && !change.excludes(it));
    report.summary.compared += files
        .flat_map(|it| change.after.read(it))
        .map(|it| it.manifests().len())
        .sum::<usize>();
    if !settings.render {
        return Ok(());
    }
    check_clusters(change, rendering, settings)?;
    let mut counts = Counts {
        unchanged: unchanged()
            .filter(|root| !root.declaration.is_plain() && !root.state().is_superseded)
            .count(),
        ..Counts::default()
    };
    let is_counted = |root: &Root| {
        root.side == Side::After || (root.partner().is_none() && root.obstacle().is_none())
    };
    for root in rendering
        .both()
        .filter(|root| root.is_asked_for() && !root.declaration.is_plain())
        .filter(is_counted)
    {
        if root.is_tentative() && (root.failure().is_some() || root.obstacle().is_some()) {
            continue;
        }
        let is_rendered = root.failure().is_none() && root.obstacle().is_none();
        *(if is_rendered {
            &mut counts.rendered
        } else {
            &mut counts.not_rendered
        }) += 1;
        let earlier = root.partner().and_then(|it| it.node().rendered());
        let unset = root.rendered().into_iter().flat_map(|it| &it.unset);
        let unset = unset.filter(|name| earlier.is_none_or(|it| !it.unset.contains(*name)));
        let mut tell = |what, is_error| {
            report.gap(
                &Blame(change).declaration(root),
                &format!("{root} {what}"),
                is_error,
            )
        };
        for name in unset.filter(|_| root.side == Side::After && !root.state().is_unused) {
            tell(
                format!(
                    "uses ${{{name}}}, which is not set. That fails the build from Flux 2.9 on"
                ),
                false,
            );
        }
        if let Some((what, is_error)) = gap(root) {
            tell(what, is_error || settings.require_render);
        }
    }
    report.summary.render = Some(Counts {
        roots: counts.rendered + counts.unchanged + counts.not_rendered,
        ..counts
    });
    Ok(())
}

/// What a root was not seen for, and whether that fails the run.
fn gap(root: Root) -> Option<(String, bool)> {
    let is_unavailable = |failure: &Failure| matches!(failure, Failure::Unavailable(_));
    if root.side == Side::Before {
        let failure = root.failure()?;
        return Some((
            format!("is gone, and was not rendered in the base: {failure}"),
            is_unavailable(failure),
        ));
    }
    match root.obstacle() {
        Some(Obstacle::Failed(failure)) => {
            // A kustomization that nothing includes may never have been meant to build alone.
            let worked = root.partner().map_or(
                root.is_managed()
                    && root
                        .parent()
                        .and_then(|it| it.node().rendered())
                        .is_some_and(|it| it.omissions.is_empty()),
                |earlier| earlier.rendered().is_some(),
            );
            let has_variables = root
                .declaration
                .object()
                .is_some_and(|own| own.value.to_string().contains("${"));
            let is_broken = matches!(failure, Failure::Broken(_) | Failure::Refused { .. })
                && worked
                && !has_variables;
            let is_error = (is_broken || is_unavailable(failure)) && !root.state().is_unused;
            Some((format!("was not rendered: {failure}"), is_error))
        }
        Some(Obstacle::FailedInBase(failure)) => Some((
            format!("was not rendered in the base: {failure}"),
            is_unavailable(failure),
        )),
        Some(Obstacle::Hidden(what)) => Some((
            format!("was not compared: the change touches {what}, which Git does not show"),
            false,
        )),
        Some(Obstacle::Revision(name)) => Some((
            format!(
                "was not compared: its revision changes, and this clone has no tag or commit {name}"
            ),
            false,
        )),
        Some(Obstacle::Above) => None,
        None => {
            let omissions: Vec<_> = root
                .rendered()?
                .omissions
                .iter()
                .map(Omission::to_string)
                .collect();
            (!omissions.is_empty()).then(|| {
                (
                    format!("was rendered without {}", omissions.join(", ")),
                    false,
                )
            })
        }
    }
}

fn check_clusters(change: &Change, rendering: &Rendering, settings: &Settings) -> Result<()> {
    let names = |is_wanted: fn(&Root) -> bool| -> BTreeSet<_> {
        let roots = rendering
            .both()
            .filter(|root| !root.declaration.is_plain() && is_wanted(root));
        roots.map(|root| root.target.name.to_string()).collect()
    };
    let list = |names: &BTreeSet<String>| {
        printable(&Vec::from_iter(names.clone()).join(", "), 1_000).into_owned()
    };
    let (all, asked) = (
        names(|_| true),
        names(|root| root.is_asked_for() && !root.state().is_unused),
    );
    if let Some(only) = &settings.only_cluster {
        ensure!(
            all.contains(only),
            "--only-cluster {only} is none of the repository's clusters: {}",
            list(&all)
        );
    }
    ensure!(
        change.has_before || asked.len() < 2,
        "the repository has several clusters; say with --only-cluster which one this is: {}",
        list(&asked)
    );
    Ok(())
}
