//! `gitops-guard stuck`
//!
//! It asks each tool for its stuck syncs, folds those that only wait under the one that they wait for, and gives each
//! of the others its next step.

mod finding;
mod folding;
mod outage;
mod report;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use finding::{Finding, Readers};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::sync::{AgeOption, CONCURRENT_SYNCS, Survey, SyncStatus, journal, tool_for};
use crate::cluster::Cluster;
use crate::gitops::{SyncKind, SyncName};
use crate::output::{Format, Status};

pub struct Options<'a> {
    pub namespace: Option<&'a str>,
    pub age: &'a AgeOption,
    /// The flags that chose the cluster, each after a space. A command that is to be pasted needs them too.
    pub connection_flags: &'a str,
    pub format: Format,
}

pub async fn run(cluster: &Cluster, options: Options<'_>) -> Result<Status> {
    let survey = Survey::new(cluster, options.namespace, options.age).await?;
    let stuck = stuck_syncs(&survey).await;
    let mut groups = folding::fold(&survey, stuck);
    if let Some(namespace) = options.namespace {
        groups.retain(|group| group.concerns(namespace));
    }

    let flags = format!("{}{}", options.connection_flags, options.age.as_flag());
    let readers = Readers::default();
    let findings: Vec<Finding> = stream::iter(groups)
        .map(|group| Finding::of(&survey, &readers, group, &flags))
        .buffered(CONCURRENT_SYNCS)
        .collect()
        .await;
    let errors = survey.take_errors();
    report::print(&findings, &errors, options.format)?;
    Ok(Status::of(findings.len(), errors.len()))
}

/// A tool that cannot be listed leaves an error in the survey, and hides no other tool's syncs.
async fn stuck_syncs(survey: &Survey) -> BTreeMap<SyncName, SyncStatus> {
    let tools: Vec<_> = SyncKind::ALL.iter().map(|kind| tool_for(*kind)).collect();
    let mut listings = join_all(tools.iter().map(|tool| tool.list(survey))).await;
    listings.push(journal::unfinished_runs(survey).await);

    let mut stuck: BTreeMap<SyncName, SyncStatus> = BTreeMap::new();
    let mut releases_of_flux = BTreeSet::new();
    for listing in listings {
        let statuses = listing.unwrap_or_else(|error| {
            survey.record_error(&error);
            Vec::new()
        });
        for status in statuses {
            if status.name.kind == SyncKind::HelmRelease
                && let Some(release) = &status.release
            {
                releases_of_flux.insert(release.clone());
            }
            if let Some(known) = stuck.get_mut(&status.name) {
                known.causes.extend(status.causes);
                known.targets.extend(status.targets);
            } else if !status.causes.is_empty() {
                stuck.insert(status.name.clone(), status);
            }
        }
    }
    // A Helm release that Flux manages is reported only as its `HelmRelease`.
    stuck.retain(|name, _| !releases_of_flux.contains(name));
    stuck
}
