//! Compares objects with those in a cluster, which it only reads.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::copies::Files;
use super::judge::{Change, Judge};
use super::render::Rendering;
use super::rendered;
use super::report::Report;
use super::values::text;
use crate::cluster::{Address, Cluster, Resource};
use crate::manifest::unknown::is_unknown;
use crate::manifest::{Baseline, Identity};
use crate::object::Path;
use crate::output::progress;

pub struct Live<'a> {
    cluster: &'a Cluster,
    default_namespace: &'a str,
    judge: Judge,
    resources: HashMap<String, Vec<Resource>>,
}

impl<'a> Live<'a> {
    pub fn new(cluster: &'a Cluster, namespace: Option<&'a str>, judge: Judge) -> Self {
        let default_namespace = namespace.unwrap_or(cluster.default_namespace());
        Self { cluster, default_namespace, judge, resources: HashMap::new() }
    }

    pub async fn compare_files(&mut self, files: &Files, rendering: Option<&Rendering>, report: &mut Report) {
        let is_applied = |path| !files.layout.is_patch(path) && !rendering.is_some_and(|it| it.covers(path));
        let applied = files.named.iter().filter(|file| is_applied(&file.input.real));
        let manifests: Vec<_> =
            applied.flat_map(|file| file.contents.manifests.iter().map(move |it| (file, it))).collect();
        for (file, manifest) in progress("comparing", manifests.len()).wrap_iter(manifests.into_iter()) {
            let (identity, place) = (&manifest.identity, |field: &Path| file.place(manifest.offset_of(field)));
            let Some(baseline) = self.baseline(&manifest.api_version, identity).await.transpose() else { continue };
            let (sent, syncer) = (manifest.to_value(), &files.layout.syncer_of(&file.input.real));
            let outcome =
                baseline.and_then(|baseline| self.judge.findings(Change { identity, baseline, sent, syncer }, place));
            report.compared(outcome, identity, || place(&Path::default()));
        }
    }

    pub async fn compare_rendered(&mut self, rendering: &Rendering, report: &mut Report) {
        for object in progress("comparing", rendering.after.len()).wrap_iter(rendering.after.iter()) {
            let baseline = self.baseline(text(&object.value["apiVersion"]), &object.identity).await;
            let Some(baseline) = baseline.transpose() else { continue };
            let outcome =
                baseline.and_then(|baseline| rendered::findings(rendering, &self.judge, None, baseline, object));
            report.compared(outcome, &object.identity, || rendering.place(None, Some(object), &Path::default()));
        }
    }

    async fn baseline(&mut self, api_version: &str, identity: &Identity) -> Result<Option<Baseline>> {
        let (cluster, Identity { namespace, name, .. }) = (self.cluster, identity);
        if name.is_empty() || is_unknown(name) || is_unknown(namespace) {
            return Ok(None);
        }
        if !self.resources.contains_key(api_version) {
            self.resources.insert(api_version.to_owned(), cluster.resources_of(api_version).await?);
        }
        let Some(resource) = self.resources[api_version].iter().find(|resource| resource.kind_name == identity.kind)
        else {
            return Ok(None);
        };
        let namespace = if namespace.is_empty() { self.default_namespace } else { namespace };
        let Some(live) = cluster.get(Address { resource, namespace, name }).await? else { return Ok(None) };
        if !identity.kind().is_built_in() && self.judge.definition(identity).is_none() {
            let crd =
                cluster.get(Address { resource: &Resource::crds(), namespace: "", name: &resource.to_string() }).await;
            let crd = crd.context("cannot read its CRD")?;
            self.judge.define(identity, serde_json::from_str(crd.as_deref().unwrap_or("null"))?);
        }
        Ok(Some(Baseline::Live(serde_json::from_str(&live)?)))
    }
}
