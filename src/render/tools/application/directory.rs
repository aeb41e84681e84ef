//! The source of an Application that is a folder of plain manifests.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::ffi::OsStr;
use std::path::Path;

use globset::GlobMatcher;

use crate::gitops::argo;
use crate::render::failure::Failure;
use crate::render::part::{Part, PartKind};
use crate::render::plan::Planner;
use crate::render::plan::paths::deep_glob;
use crate::render::run::{Files, Manifests};
use crate::repo::Tree;

pub fn plan(
    planner: &mut Planner,
    options: &argo::Directory,
    tree: &Tree,
    folder: &Path,
) -> Result<Manifests, Failure> {
    let selection = FileSelection::new(options)?;
    let mut files = Files::new();
    for path in tree.under(folder) {
        let relative_path = path.strip_prefix(folder).unwrap_or(path);
        if !selection.selects(relative_path) {
            // A folder below is often left out because another Application has it, so that is no evidence.
            if relative_path.components().count() == 1 {
                planner
                    .plan
                    .excluded
                    .extend(tree.path_in_change(path).map(Path::to_owned));
            }
            continue;
        }
        match relative_path.extension().and_then(OsStr::to_str) {
            Some("jsonnet") => {
                // Jsonnet is not evaluated. The file is read only to record it as an input of this root.
                planner.read(tree, path)?;
                let part = Part::new(PartKind::Jsonnet, "").in_namespace(&planner.plan.namespace);
                planner.note_missing_part(part, format!("the Jsonnet of {}", path.display()));
            }
            Some("yaml" | "yml" | "json") => {
                let path = tree.resolve(folder, relative_path)?;
                let file = planner.read(tree, &path)?;
                // Argo CD skips a file that does not parse, unless it looks like a manifest.
                if file.contains("apiVersion") && !file.contains("+argocd:skip-file-rendering") {
                    let resource = planner.read_resource(tree, &path)?;
                    files.insert(resource.path, resource.file);
                }
            }
            _ => {}
        }
    }
    Ok(Manifests(files))
}

struct FileSelection {
    recurses: bool,
    include: Option<GlobMatcher>,
    exclude: Option<GlobMatcher>,
}

impl FileSelection {
    fn new(options: &argo::Directory) -> Result<Self, Failure> {
        Ok(Self {
            recurses: options.recurse,
            include: optional_glob(&options.include)?,
            exclude: optional_glob(&options.exclude)?,
        })
    }

    fn selects(&self, relative_path: &Path) -> bool {
        let is_in_reach = self.recurses || relative_path.components().count() == 1;
        let is_included = self
            .include
            .as_ref()
            .is_none_or(|glob| glob.is_match(relative_path));
        let is_excluded = self
            .exclude
            .as_ref()
            .is_some_and(|glob| glob.is_match(relative_path));
        is_in_reach && is_included && !is_excluded
    }
}

fn optional_glob(pattern: &str) -> Result<Option<GlobMatcher>, Failure> {
    if pattern.is_empty() {
        return Ok(None);
    }
    deep_glob(pattern).map(Some)
}
