//! The helmfiles of one folder. They are never rendered, since a helmfile can run any command. The plan records their
//! releases and values files, so that the removal of a release shows.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::manifest::has_manifest_extension;
use crate::render::failure::Failure;
use crate::render::outline::{ChartOutline, chart_name, documents_of_template};
use crate::render::part::{Part, PartKind};
use crate::render::plan::Planner;
use crate::render::run::RenderSteps;
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::paths::folder_of;
use crate::repo::{File, Tree};

#[derive(PartialEq)]
pub struct Helmfile(PathBuf);

impl Tool for Helmfile {
    fn from_file(path: &Path) -> Option<Self> {
        is_helmfile(path).then(|| Self(path.to_owned()))
    }

    /// Users also give this name to manifests, and to the workflows of their CI.
    fn is_mistaken(&self, file: &File) -> bool {
        !file.manifests().is_empty() || file.contains("runs-on:")
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::File {
            tool: "helmfile",
            path: &self.0,
        }
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let tree = &planner.sources.tree;
        let folder = folder_of(&self.0);
        // Such a helmfile is run once on a new cluster, before the GitOps tool takes its releases over.
        let is_for_bootstrap = folder.iter().any(|name| name == "bootstrap");
        for path in tree.under(folder) {
            let is_hidden = path
                .iter()
                .any(|name| name.as_encoded_bytes().starts_with(b"."));
            if !is_yaml_or_template(path) || is_hidden {
                continue;
            }
            let Ok(file) = tree.read(path) else {
                continue;
            };
            if is_helmfile(path) {
                // The helmfiles of a folder below are a root of their own.
                if folder_of(path) != folder {
                    continue;
                }
                planner.read(tree, path)?;
            } else if file.contains("apiVersion") {
                continue;
            }
            // A helmfile can include any other file, and that can have releases too.
            planner.note_unrendered_input(tree, path);
            if !is_for_bootstrap && (file.contains("releases:") || file.contains("helmfiles:")) {
                let documents = documents_of_template(&file, planner.budget());
                if documents.is_empty() {
                    planner.plan.charts.extend(releases_by_line(&file));
                }
                for document in documents {
                    note_releases(planner, tree, folder_of(path), &document);
                }
            }
        }
        Err(Failure::Unknown(
            "check does not evaluate helmfile".to_owned(),
        ))
    }
}

fn is_helmfile(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_name = name.starts_with("helmfile") || name.contains("helmfile.y");
    is_yaml_or_template(path) && (has_name || folder_of(path).ends_with("helmfile.d"))
}

fn is_yaml_or_template(path: &Path) -> bool {
    has_manifest_extension(path)
        || path
            .extension()
            .is_some_and(|extension| extension == "gotmpl")
}

fn note_releases(planner: &mut Planner, tree: &Tree, folder: &Path, helmfile: &Value) {
    for included in helmfile["helmfiles"].as_array().into_iter().flatten() {
        if let Some(path) = included.as_str().or(included["path"].as_str()) {
            let without_version = path.split('?').next().unwrap_or(path);
            let name = without_version
                .trim_start_matches("./")
                .trim_end_matches(".gotmpl");
            planner
                .plan
                .parts
                .insert(Part::new(PartKind::Installation, name));
        }
    }
    for release in helmfile["releases"].as_array().into_iter().flatten() {
        let Some(name) = release["name"].as_str() else {
            continue;
        };
        if release["installed"] == false {
            continue;
        }
        let mut outline = ChartOutline {
            release: name.to_owned(),
            namespace: release["namespace"].as_str().unwrap_or_default().to_owned(),
            ..ChartOutline::default()
        };
        let chart = release["chart"].as_str().unwrap_or_default();
        outline.remote_charts.push(chart_name(chart).to_owned());
        for values in release["values"].as_array().into_iter().flatten() {
            let Some(written) = values.as_str() else {
                outline.values_files.push(File::json(values));
                continue;
            };
            if let Ok(path) = tree.resolve(folder, written) {
                planner.note_unrendered_input(tree, &path);
                outline.values_files.extend(tree.read(&path));
            }
        }
        planner.plan.charts.push(outline);
    }
}

/// The releases of a helmfile that is no YAML until its templates have run. Only their names are known.
fn releases_by_line(file: &File) -> Vec<ChartOutline> {
    let text = String::from_utf8_lossy(&file.bytes);
    let list = text.split_once("releases:").unwrap_or_default().1;
    let items: Vec<(&str, &str)> = list
        .lines()
        .filter_map(|line| line.split_once("- name: "))
        .filter(|(indentation, _)| indentation.trim().is_empty())
        .collect();
    let least_indentation = items.iter().map(|(indentation, _)| indentation.len()).min();
    items
        .iter()
        .filter(|(indentation, _)| Some(indentation.len()) == least_indentation)
        .map(|(_, name)| ChartOutline {
            release: name.trim().trim_matches(['"', '\'']).to_owned(),
            remote_charts: vec![String::new()],
            ..ChartOutline::default()
        })
        .collect()
}
