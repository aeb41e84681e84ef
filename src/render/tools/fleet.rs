//! A bundle of Rancher's Fleet: the folder of a `fleet.yaml`. It is never rendered, since its values depend on the
//! cluster. Its plan records which files it reads and what it is made of, and a chart, a kustomization or a plain
//! manifest in its folder is still compared by itself.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::gitops::{non_empty_or, scalar_texts};
use crate::manifest::has_manifest_extension;
use crate::render::failure::Failure;
use crate::render::outline::{ChartOutline, chart_name, documents_of_template};
use crate::render::part::{Part, PartKind};
use crate::render::plan::Planner;
use crate::render::run::RenderSteps;
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::paths::{folder_of, shown};
use crate::repo::{File, Tree};

const FILE_NAMES: [&str; 2] = ["fleet.yaml", "fleet.yml"];

#[derive(PartialEq)]
pub struct FleetBundle(PathBuf);

impl Tool for FleetBundle {
    fn from_file(path: &Path) -> Option<Self> {
        let is_bundle = FILE_NAMES.iter().any(|name| path.ends_with(name));
        is_bundle.then(|| Self(path.to_owned()))
    }

    /// Users also give this name to manifests, and to the workflows of their CI.
    fn is_mistaken(&self, file: &File) -> bool {
        !file.manifests().is_empty() || file.contains("runs-on:")
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::File {
            tool: "Fleet bundle",
            path: &self.0,
        }
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let tree = &planner.sources.tree;
        let file = planner.read(tree, &self.0)?;
        let documents = documents_of_template(&file, planner.budget());
        let spec = documents.into_iter().next().unwrap_or_default();
        let text_at = |pointer| {
            spec.pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let folder = folder_of(&self.0);

        // Fleet names a bundle after its folder, and uninstalls it when that name goes.
        let bundle_name = non_empty_or(text_at("/name"), &shown(folder)).to_owned();
        let mut outline = ChartOutline {
            release: format!("{bundle_name} {}", text_at("/helm/releaseName")),
            namespace: non_empty_or(text_at("/namespace"), text_at("/defaultNamespace")).to_owned(),
            ..ChartOutline::default()
        };
        let mut holds_data = self.read_folder(planner, tree, folder, &mut outline)?;
        // A file that cannot be read may name any chart.
        holds_data |= !spec.is_object() && file.contains("chart");
        let chart = text_at("/helm/chart");
        match tree.resolve(folder, chart) {
            _ if chart.is_empty() => {}
            Ok(local) if text_at("/helm/repo").is_empty() && tree.is_folder(&local) => {
                if !local.starts_with(folder) {
                    holds_data |= self.read_folder(planner, tree, &local, &mut outline)?;
                }
            }
            _ => outline.remote_charts.push(chart_name(chart).to_owned()),
        }

        let customizations = spec["targetCustomizations"]
            .as_array()
            .into_iter()
            .flatten();
        for options in [&spec].into_iter().chain(customizations) {
            let helm = &options["helm"];
            for written in scalar_texts(&helm["valuesFiles"]) {
                if let Ok(path) = tree.resolve(folder, written)
                    && let Ok(values) = tree.read(&path)
                {
                    planner.note_unrendered_input(tree, &path);
                    outline.values_files.push(values);
                }
            }
            outline.values_files.push(File::json(&helm["values"]));
        }

        if spec["keepResources"] != true {
            if holds_data {
                let part = Part::new(PartKind::Installation, &bundle_name);
                let part = part
                    .in_namespace(&outline.namespace)
                    .in_release(&outline.release);
                planner.plan.parts.insert(part);
            }
            planner.plan.charts.push(outline);
        }
        Err(Failure::Unknown("check does not evaluate Fleet".to_owned()))
    }
}

impl FleetBundle {
    /// Adds the files below `folder` to the outline, and returns whether a chart among them has dependencies.
    fn read_folder(
        &self,
        planner: &mut Planner,
        tree: &Tree,
        folder: &Path,
        outline: &mut ChartOutline,
    ) -> Result<bool, Failure> {
        let mut holds_data = false;
        for walked in tree.walk_files(folder)? {
            let path = folder.join(&walked.relative_path);
            let is_template = path.extension().is_some_and(|extension| extension == "tpl");
            if !(has_manifest_extension(&path) || is_template)
                || self.is_in_other_bundle(tree, &path)
            {
                continue;
            }
            let file = tree.read(&walked.target)?;
            holds_data |= path.ends_with("Chart.yaml") && file.contains("dependencies");
            let is_linked = walked.target != path;
            if is_linked || file.manifests().is_empty() || file.contains("{{") {
                planner.note_unrendered_input(tree, &walked.target);
                outline.templates.push((path, file));
            } else if !file.contains("helm.sh/resource-policy") {
                outline.manifests.push(file);
            }
        }
        Ok(holds_data)
    }

    fn is_in_other_bundle(&self, tree: &Tree, path: &Path) -> bool {
        let own_folder = folder_of(&self.0);
        let mut inner_folders = path.ancestors().take_while(|folder| *folder != own_folder);
        path.starts_with(own_folder)
            && inner_folders.any(|folder| {
                FILE_NAMES
                    .iter()
                    .any(|name| tree.is_file(&folder.join(name)))
            })
    }
}
