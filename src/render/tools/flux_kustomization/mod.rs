//! A Flux Kustomization, as kustomize-controller builds it.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod generated;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use crate::gitops::{Metadata, Reconciler, SyncPolicy, flux};
use crate::object::Kind;
use crate::render::failure::Failure;
use crate::render::object::Object;
use crate::render::plan::kustomization::Kustomization;
use crate::render::plan::paths::{require_folder, resolve_from_top};
use crate::render::plan::{ConfigValue, Destination, Planner, SourcePath, artifact, staging};
use crate::render::run::{IfMissing, KustomizeBuild, RenderSteps, Variables};
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::File;

const KIND: Kind<'static> = Kind::new("kustomize.toolkit.fluxcd.io", "Kustomization");

#[derive(PartialEq)]
pub struct FluxKustomization(Arc<Object>);

impl Tool for FluxKustomization {
    fn from_object(object: &Arc<Object>) -> Option<Self> {
        (object.identity.kind() == KIND).then(|| Self(object.clone()))
    }

    fn may_be_declared_in(file: &File) -> bool {
        file.contains("kustomize.toolkit.fluxcd.io/v")
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::Object(&self.0)
    }

    fn reconciler(&self) -> Reconciler {
        Reconciler::Kustomization
    }

    fn source_paths(&self) -> Vec<SourcePath> {
        let spec: flux::Kustomization = self.0.spec();
        vec![SourcePath {
            source_name: spec.source_ref.name,
            path: spec.path,
        }]
    }

    fn bootstraps(&self, folder: &Path) -> bool {
        let path = self.0.value["spec"]["path"].as_str();
        path.is_some_and(|path| Path::new(path.trim_start_matches("./")) == folder)
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let spec: flux::Kustomization = self.0.spec();
        let own_namespace = &self.0.identity.namespace;
        planner.plan.sync = SyncPolicy::of_kustomization(&spec);
        planner.plan.destination = Destination::of_flux(&spec.kube_config, own_namespace);
        planner.plan.namespace.clone_from(&spec.target_namespace);

        let source = spec.source_ref.with_default_namespace(own_namespace);
        let artifact = artifact::of_source(planner, &source, &spec.path)
            .inspect_err(|_| planner.note_unrendered_folder(&spec.path))?;
        let tree = &artifact.tree;
        let folder = resolve_from_top(tree, &spec.path)?;
        require_folder(tree, &folder)?;
        let mut kustomization = match Kustomization::read(planner, tree, &folder)? {
            Some(kustomization) => kustomization,
            None => generated::kustomization_for(planner, &artifact, &folder)?,
        };
        planner.plan.flux_folder = tree.folder_in_change(&folder);

        kustomization.set_unless_empty("namespace", &spec.target_namespace);
        kustomization.set_unless_empty("namePrefix", &spec.name_prefix);
        kustomization.set_unless_empty("nameSuffix", &spec.name_suffix);
        let if_missing = IfMissing::from_ignore_missing(spec.ignore_missing_components);
        kustomization.add_components(&spec.components, if_missing, tree, &folder);
        // This reads the spec as `flux::Patches`, whose fields `flux::Kustomization` does not have.
        kustomization.add_flux_patches(&self.0.spec());
        planner
            .as_written
            .variables
            .clone_from(&spec.post_build.substitute);
        // `commonMetadata` adds only labels and annotations. Flux gives objects no default namespace, and kustomize has
        // already applied `targetNamespace`.
        planner.post_processing.added_metadata = Metadata {
            namespace: String::new(),
            ..spec.common_metadata
        };
        let build = staging::stage(planner, tree, &folder, kustomization)?;
        planner.post_processing.variables = self.variables(planner, &spec.post_build, &build);
        Ok(vec![Box::new(build)])
    }
}

impl FluxKustomization {
    /// The variables of `postBuild`, or none if Flux does not substitute. Only those that the build mentions are kept,
    /// so that a change to one variable does not make every root count as changed.
    fn variables(
        &self,
        planner: &mut Planner,
        spec: &flux::PostBuild,
        build: &KustomizeBuild,
    ) -> Option<Variables> {
        let mut variables = Variables::default();
        let mut values = BTreeMap::new();
        for reference in &spec.substitute_from {
            let reference = reference.with_default_namespace(&self.0.identity.namespace);
            match planner.config_values(&reference) {
                Some(found) => values.extend(found),
                None => variables.has_unknown_source = true,
            }
        }
        for (name, text) in &spec.substitute {
            values.insert(
                name.clone(),
                ConfigValue::Clear {
                    text: text.clone(),
                    secrets: BTreeSet::new(),
                },
            );
        }
        // With no variable at all, Flux leaves even `${NAME:=default}` as it is.
        if values.is_empty()
            && !variables.has_unknown_source
            && spec.substitute_strategy != "Always"
        {
            return None;
        }

        values.retain(|name, _| may_mention(build, name));
        for (name, value) in values {
            match value {
                ConfigValue::Clear { text, secrets } => {
                    variables.known.insert(name.clone(), text.replace('\n', ""));
                    variables.secrets.insert(name, secrets);
                }
                ConfigValue::Encrypted { digest } => {
                    variables.encrypted.insert(name, digest);
                }
            }
        }
        Some(variables)
    }
}

/// What a chart prints is not known yet, so a build with a chart may mention anything.
fn may_mention(build: &KustomizeBuild, name: &str) -> bool {
    !build.charts.is_empty() || build.files.values().any(|file| file.contains(name))
}
