//! Reads every kind, a page at a time.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;

use super::at_risk::{AtRisk, Inventory};
use super::report::{Affected, Report, Source};
use crate::cluster::{ApiUnavailable, Cluster, Detail, Served};
use crate::gitops::owner;
use crate::model::Release;
use crate::object::{Document, Json};
use crate::ops::rewrite::read_crd;
use crate::output;
use crate::policy::{DELETIONS_KEY, Policy};
use crate::rules::crd::Definition;
use crate::rules::scan::{Inspector, REMOVED_VERSION};

pub struct Scanner<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub skipped_namespaces: &'a [String],
    pub namespace: Option<&'a str>,
    pub release: Release,
}

/// Of one kind.
#[derive(Default)]
struct Found {
    objects: usize,
    affected: Vec<Affected>,
    at_risk: Vec<AtRisk>,
}

impl Scanner<'_> {
    pub async fn scan(&self) -> Result<Report> {
        let (mut kinds, errors) = self.cluster.discover().await?;
        // Events are many, and nothing syncs them.
        let is_event = |kind: &Served| {
            kind.resource.kind_name == "Event" && kind.resource.kind().is_built_in()
        };
        kinds.retain(|kind| {
            !is_event(kind) && (kind.resource.namespaced || self.namespace.is_none())
        });
        let inventory = Inventory::new(
            self.cluster,
            self.policy,
            self.skipped_namespaces,
            self.namespace,
            &kinds,
        )
        .await;

        let mut report = Report {
            errors: errors.iter().map(|it| format!("{it:#}")).collect(),
            ..Report::default()
        };
        let (mut down, mut empty) = (HashSet::new(), HashSet::new());
        let progress = output::progress("scanning", kinds.len());
        for kind in progress.wrap_iter(kinds.iter()) {
            if down.contains(&kind.resource.api_version) {
                continue;
            }
            progress.set_message(kind.resource.to_string());
            match self.scan_kind(kind, &inventory).await {
                Ok(Found { objects: 0, .. }) => _ = empty.insert(kind.resource.to_string()),
                Ok(found) => {
                    report.scanned += found.objects;
                    report.affected.extend(found.affected);
                    report.at_risk.extend(found.at_risk);
                }
                Err(error) => {
                    down.extend(
                        error
                            .is::<ApiUnavailable>()
                            .then_some(&kind.resource.api_version),
                    );
                    report.errors.push(format!("{error:#}"));
                }
            }
        }
        report
            .at_risk
            .retain(|object| !object.crd_name().is_some_and(|name| empty.contains(name)));
        report.released = inventory.released;
        report.offers_annotation = self.policy.heeds_annotations();
        report.sort_by_owner();
        Ok(report)
    }

    pub fn inspector<'a>(&'a self, source: &'a Source) -> Inspector<'a> {
        let Self {
            policy, release, ..
        } = *self;
        Inspector {
            policy,
            release,
            kind: source.resource.kind(),
            api_versions: &source.api_versions,
        }
    }

    /// A CRD is large, and a user may have no right to it, so it is read only for a kind that has findings.
    async fn scan_kind(&self, kind: &Served, inventory: &Inventory<'_>) -> Result<Found> {
        let (resource, is_custom) = (kind.resource.clone(), !kind.resource.kind().is_built_in());
        let served = if is_custom {
            kind.api_versions.clone()
        } else {
            Vec::new()
        };
        let found = self
            .read(
                kind,
                Source {
                    resource: resource.clone(),
                    api_versions: served,
                    crd: None,
                },
                inventory,
            )
            .await?;
        if !is_custom || found.affected.is_empty() {
            return Ok(found);
        }
        let crd = match read_crd(self.cluster, &resource.to_string()).await {
            Err(_)
                if !found
                    .affected
                    .iter()
                    .any(|object| object.has(&REMOVED_VERSION)) =>
            {
                return Ok(found);
            }
            crd => crd?,
        };
        // A version that is only unserved does no harm, and an aggregated API has no CRD.
        let document = crd.as_deref().map(Document::parse).transpose()?;
        let definition = Definition(document.as_ref().map(Document::root).unwrap_or_default());
        let api_versions = definition
            .versions()
            .map(|version| definition.api_version(version))
            .collect();
        self.read(
            kind,
            Source {
                resource,
                api_versions,
                crd: crd.clone(),
            },
            inventory,
        )
        .await
    }

    async fn read(
        &self,
        kind: &Served,
        source: Source,
        inventory: &Inventory<'_>,
    ) -> Result<Found> {
        let (source, mut found) = (Rc::new(source), Found::default());
        let inspector = self.inspector(&source);
        let is_whole = inspector.needs_whole_object() || inventory.needs_whole_object(kind);
        let may_hold_data = inventory.concerns(kind);
        let visit = |object: Json<'_>| {
            let metadata = object.get("metadata");
            let place = metadata
                .pick(["namespace", "name"])
                .map(|part| part.string().into_owned());
            found.objects += 1;
            if may_hold_data || metadata.get("annotations").get(DELETIONS_KEY).is_present() {
                found.at_risk.extend(inventory.assess(kind, object));
            }
            let findings = inspector.check(object);
            if !findings.is_empty() && !self.policy.excludes(inspector.kind, &place[0]) {
                found.affected.push(Affected::new(
                    Rc::clone(&source),
                    place,
                    owner(metadata),
                    findings,
                ));
            }
        };
        let detail = if is_whole {
            Detail::Whole
        } else {
            Detail::Metadata
        };
        self.cluster
            .list(&source.resource, self.namespace, detail, visit)
            .await?;
        Ok(found)
    }
}
