//! Pairs each manifest with what it would be applied over.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::git;
use super::inputs::{self, Loaded};
use super::options::{Base, Options};
use super::report::Report;
use crate::cluster::{Address, Cluster, Resource};
use crate::manifest::{Baseline, Contents, Identity, Manifest, Source, predict};
use crate::model::Release;
use crate::object::Kind;
use crate::output::{self, Diagnostic, Site};

/// CRDs by group and kind.
type Definitions = HashMap<(String, String), Value>;

pub async fn run(options: &Options, base: &Base, files: &[Loaded], report: &mut Report) -> Result<()> {
    let named = |manifest: &&Manifest| !manifest.identity.name.is_empty();
    let manifests: Vec<_> = files
        .iter()
        .flat_map(|loaded| loaded.file.contents.manifests.iter().filter(named).map(move |manifest| (loaded, manifest)))
        .collect();
    let (mut definitions, mut release) = (Definitions::new(), options.release);
    let mut base = if let Base::Cluster(cluster) = base {
        release = release.or(Some(cluster.release().await?));
        Baselines::Cluster(Live { cluster: cluster.clone(), resources: HashMap::new() })
    } else {
        Baselines::Files(Earlier::load(options, base, &mut definitions, report)?)
    };
    let default_namespace = match &base {
        Baselines::Cluster(live) => options.namespace.as_deref().unwrap_or(live.cluster.default_namespace()).to_owned(),
        Baselines::Files(earlier) => earlier.default_namespace.clone(),
    };
    let mut namesakes = HashMap::<_, usize>::new();
    for (_, manifest) in &manifests {
        note_definition(manifest, &mut definitions);
        *namesakes.entry(placed(&manifest.identity, &default_namespace)).or_default() += 1;
    }

    for (Loaded { input, file }, manifest) in
        output::progress("comparing", manifests.len()).wrap_iter(manifests.into_iter())
    {
        let identity = placed(&manifest.identity, &default_namespace);
        let baseline = match &mut base {
            Baselines::Files(earlier) => Ok(earlier.baseline(&identity, &input.relative, namesakes[&identity], report)),
            Baselines::Cluster(live) => live.baseline(&manifest.api_version, &identity, &mut definitions).await,
        };
        let crd = definitions.get(&(identity.group, identity.kind));
        let predict = |baseline| {
            predict(&options.policy, release.unwrap_or(Release::NEWEST_KNOWN), baseline, manifest.to_value(), crd)
        };
        match baseline.and_then(|baseline| baseline.map(predict).transpose()) {
            Ok(None) => {}
            Ok(Some(predictions)) => {
                report.summary.compared += 1;
                report.found.findings.extend(predictions.into_iter().map(|found| {
                    let (site, field) =
                        (Site::File(file.place(manifest.offset_of(&found.path))), found.path.to_string());
                    let problem = found.fault.strip_prefix(&field).unwrap_or(&found.fault).trim_start().to_owned();
                    Diagnostic {
                        loses_data: found.loses_data,
                        guard_repairs: found.guard_repairs,
                        ..Diagnostic::new(
                            site,
                            found.rule.id,
                            manifest.identity.to_string(),
                            field,
                            problem,
                            found.remedy,
                        )
                    }
                }));
            }
            Err(error) => {
                let position = file.contents.position(manifest.offset_of(&crate::object::Path::default()));
                report.error(
                    &input.name(),
                    Some(position),
                    &format!("cannot compare {}: {error:#}", manifest.identity),
                );
            }
        }
    }
    Ok(())
}

enum Baselines {
    Files(Earlier),
    Cluster(Live),
}

fn placed(identity: &Identity, default_namespace: &str) -> Identity {
    let namespace = if identity.namespace.is_empty() { default_namespace } else { &identity.namespace };
    Identity { namespace: namespace.to_owned(), ..identity.clone() }
}

fn note_definition(manifest: &Manifest, definitions: &mut Definitions) {
    if manifest.identity.kind() == Kind::CRD {
        let crd = manifest.to_value();
        let [group, kind] = [&crd["spec"]["group"], &crd["spec"]["names"]["kind"]]
            .map(|name| name.as_str().unwrap_or_default().to_owned());
        definitions.insert((group, kind), crd);
    }
}

struct Earlier {
    default_namespace: String,
    manifests: HashMap<Identity, Vec<(PathBuf, Manifest)>>,
}

impl Earlier {
    fn load(options: &Options, base: &Base, definitions: &mut Definitions, report: &mut Report) -> Result<Self> {
        let default_namespace = options.namespace.clone().unwrap_or_else(|| "default".to_owned());
        let mut manifests = HashMap::<_, Vec<_>>::new();
        let mut add = |relative: &Path, source| match Contents::of(source) {
            Contents::Parsed(file) => {
                for manifest in file.manifests {
                    note_definition(&manifest, definitions);
                    manifests
                        .entry(placed(&manifest.identity, &default_namespace))
                        .or_default()
                        .push((relative.to_owned(), manifest));
                }
                None
            }
            Contents::Template => None,
            Contents::Broken { line, column, problem } => Some(((line, column), problem)),
        };
        if let Base::Revision(revision) = base {
            // History cannot be mended, so a file that was broken then is counted, and is no error.
            git::visit_files(revision, &options.paths, |relative, blob| {
                let is_read = Source::read_from(blob).is_ok_and(|source| add(relative, source).is_none());
                report.summary.unreadable_in_base += usize::from(!is_read);
            })?;
        }
        let against = if let Base::Files(paths) = base { &paths[..] } else { &[] };
        for input in inputs::find(against, report) {
            if let Some((position, problem)) = input.read(report).and_then(|source| add(&input.relative, source)) {
                report.error(&input.name(), Some(position), &problem);
            }
        }
        Ok(Self { default_namespace, manifests })
    }

    /// Overlays and their patches repeat an identity. Then only the one in the same file can be told to be the same.
    fn baseline(
        &self,
        identity: &Identity,
        relative: &Path,
        namesakes: usize,
        report: &mut Report,
    ) -> Option<Baseline> {
        let candidates = self.manifests.get(identity)?;
        let is_unique = candidates.len() == 1 && namesakes == 1;
        let paired: Vec<_> = candidates.iter().filter(|(path, _)| is_unique || path == relative).collect();
        let [(_, manifest)] = paired[..] else {
            report.summary.ambiguous += 1;
            return None;
        };
        Some(Baseline::Manifest(manifest.to_value()))
    }
}

struct Live {
    cluster: Cluster,
    resources: HashMap<String, Vec<Resource>>,
}

impl Live {
    async fn baseline(
        &mut self,
        api_version: &str,
        identity: &Identity,
        definitions: &mut Definitions,
    ) -> Result<Option<Baseline>> {
        if !self.resources.contains_key(api_version) {
            self.resources.insert(api_version.to_owned(), self.cluster.resources_of(api_version).await?);
        }
        let Some(resource) = self.resources[api_version].iter().find(|resource| resource.kind_name == identity.kind)
        else {
            return Ok(None);
        };
        let Some(live) =
            self.cluster.get(Address { resource, namespace: &identity.namespace, name: &identity.name }).await?
        else {
            return Ok(None);
        };
        let key = (identity.group.clone(), identity.kind.clone());
        if !identity.kind().is_built_in() && !definitions.contains_key(&key) {
            let crd = self
                .cluster
                .get(Address { resource: &Resource::crds(), namespace: "", name: &resource.to_string() })
                .await;
            definitions
                .insert(key, serde_json::from_str(crd.context("cannot read its CRD")?.as_deref().unwrap_or("null"))?);
        }
        Ok(Some(Baseline::Live(serde_json::from_str(&live)?)))
    }
}
