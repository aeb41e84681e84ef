//! Lists every kind of a cluster for `scan`, and checks each object as it comes. Only what is found stays in memory.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;

use super::affected::{AffectedObject, ScannedKind};
use super::at_risk::AtRisk;
use super::inventory::Inventory;
use super::policy::ScanPolicy;
use super::report::ScanReport;
use crate::cluster::{ApiUnavailable, Cluster, Detail, ServedKind};
use crate::model::Release;
use crate::object::{Document, Json};
use crate::ops::rewrite::read_crd;
use crate::output;
use crate::policy::DELETIONS_KEY;
use crate::rules::crd::Definition;
use crate::rules::scan::{Inspector, REMOVED_VERSION};

pub struct Scanner<'a> {
    pub cluster: &'a Cluster,
    pub scan_policy: &'a ScanPolicy,
    /// It is `None` for a scan of the whole cluster.
    pub namespace: Option<&'a str>,
    pub release: Release,
}

/// What was found among the objects of one kind.
#[derive(Default)]
struct KindResult {
    objects: usize,
    affected: Vec<AffectedObject>,
    at_risk: Vec<AtRisk>,
}

impl Scanner<'_> {
    pub async fn scan(&self) -> Result<ScanReport> {
        let policy = &self.scan_policy.policy;
        let discovery = self.cluster.discovery().await?;
        let mut kinds = discovery.kinds;
        kinds.retain(|kind| self.is_in_scope(kind));
        let inventory = Inventory::read(self.cluster, policy, self.namespace, &kinds).await;

        let mut report = ScanReport {
            heeds_annotations: policy.heeds_annotations(),
            ..ScanReport::default()
        };
        for error in discovery.errors.iter().chain(&inventory.errors) {
            report.add_error(error);
        }
        let mut unavailable_apis = HashSet::new();
        let mut empty_resources = HashSet::new();
        let progress = output::progress("scanning", kinds.len());
        for kind in progress.wrap_iter(kinds.iter()) {
            let resource = &kind.resource;
            if unavailable_apis.contains(&resource.api_version) {
                continue;
            }
            progress.set_message(resource.to_string());
            match self.scan_kind(kind, &inventory).await {
                Ok(result) => {
                    if result.objects == 0 {
                        empty_resources.insert(resource.to_string());
                    }
                    report.scanned += result.objects;
                    report.affected.extend(result.affected);
                    report.at_risk.extend(result.at_risk);
                }
                Err(error) => {
                    // The API's other kinds are skipped, since each would take just as long to time out.
                    if error.is::<ApiUnavailable>() {
                        unavailable_apis.insert(&resource.api_version);
                    }
                    report.add_error(&error);
                }
            }
        }

        // A CRD that has no objects holds no data, so it is not at risk. A CRD has the same name as its resource.
        report.at_risk.retain(|object| {
            object
                .crd_name()
                .is_none_or(|name| !empty_resources.contains(name))
        });
        report.released_volumes = inventory.released_volumes;
        report.sort_by_owner();
        Ok(report)
    }

    fn is_in_scope(&self, kind: &ServedKind) -> bool {
        let resource = &kind.resource;
        // Events are many, and nothing syncs them.
        let is_event = resource.kind_name == "Event" && resource.kind().is_built_in();
        !is_event && (resource.namespaced || self.namespace.is_none())
    }

    /// The rules of `scan`, set up for one kind.
    pub fn inspector<'a>(&'a self, kind: &'a ScannedKind) -> Inspector<'a> {
        Inspector {
            policy: &self.scan_policy.policy,
            release: self.release,
            kind: kind.resource.kind(),
            api_versions: &kind.api_versions,
        }
    }

    /// Scans one kind. A custom kind is first scanned without its CRD, and again with it only if there are findings,
    /// since a CRD is large and the user may lack the permission to read it.
    async fn scan_kind(
        &self,
        served: &ServedKind,
        inventory: &Inventory<'_>,
    ) -> Result<KindResult> {
        let is_custom = !served.resource.kind().is_built_in();
        let without_crd = ScannedKind {
            resource: served.resource.clone(),
            api_versions: if is_custom {
                served.api_versions.clone()
            } else {
                Vec::new()
            },
            crd: None,
        };
        let result = self.check_objects(served, without_crd, inventory).await?;
        if !is_custom || result.affected.is_empty() {
            return Ok(result);
        }

        // A finding of a removed version must be confirmed by the CRD. Discovery also omits a version that still exists
        // but is not served, and such a version does no harm.
        let needs_crd = result
            .affected
            .iter()
            .any(|object| object.has_finding_of(&REMOVED_VERSION));
        let crd = match read_crd(self.cluster, &served.resource.to_string()).await {
            Ok(crd) => crd,
            Err(error) if needs_crd => return Err(error),
            Err(_) => return Ok(result),
        };
        // The kind of an aggregated API has no CRD.
        let api_versions = match &crd {
            Some(text) => api_versions_of(text)?,
            None => Vec::new(),
        };
        let with_crd = ScannedKind {
            resource: served.resource.clone(),
            api_versions,
            crd,
        };
        self.check_objects(served, with_crd, inventory).await
    }

    async fn check_objects(
        &self,
        served: &ServedKind,
        kind: ScannedKind,
        inventory: &Inventory<'_>,
    ) -> Result<KindResult> {
        let kind = Rc::new(kind);
        let inspector = self.inspector(&kind);
        // The metadata alone does not tell what data an object holds.
        let detail = if inspector.needs_whole_object() || inventory.is_data_kind(served) {
            Detail::Whole
        } else {
            Detail::Metadata
        };
        let may_lose_data = inventory.may_lose_data(served);

        let mut result = KindResult::default();
        let check = |object: Json<'_>| {
            result.objects += 1;
            let metadata = object.get("metadata");
            let is_marked = metadata.get("annotations").get(DELETIONS_KEY).is_present();
            if (may_lose_data || is_marked)
                && let Some(at_risk) =
                    AtRisk::assess(inventory, &self.scan_policy.source, served, object)
            {
                result.at_risk.push(at_risk);
            }

            let findings = inspector.check(object);
            let namespace = metadata.get("namespace").string();
            if !findings.is_empty() && !inspector.policy.excludes(inspector.kind, &namespace) {
                result
                    .affected
                    .push(AffectedObject::new(Rc::clone(&kind), metadata, &findings));
            }
        };
        self.cluster
            .list(&kind.resource, self.namespace, detail, check)
            .await?;
        Ok(result)
    }
}

/// Every API version that a CRD has, served or not.
fn api_versions_of(crd_text: &str) -> Result<Vec<String>> {
    let document = Document::parse(crd_text)?;
    let crd = Definition(document.root());
    Ok(crd
        .versions()
        .map(|version| crd.api_version(version))
        .collect())
}
