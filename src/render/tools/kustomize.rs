//! A kustomization that no other root includes, built as `kustomize build` would.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::{Path, PathBuf};

use crate::render::failure::Failure;
use crate::render::plan::kustomization::Kustomization;
use crate::render::plan::{Planner, Sources, staging};
use crate::render::run::RenderSteps;
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::paths::{folder_of, is_kustomization};

#[derive(PartialEq)]
pub struct KustomizationFile(PathBuf);

impl Tool for KustomizationFile {
    fn from_file(path: &Path) -> Option<Self> {
        is_kustomization(path).then(|| Self(path.to_owned()))
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::File {
            tool: "kustomization",
            path: &self.0,
        }
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let tree = &planner.sources.tree;
        let folder = folder_of(&self.0);
        let kustomization = Kustomization::read(planner, tree, folder)?.unwrap_or_default();
        let build = staging::stage(planner, tree, folder, kustomization)?;
        Ok(vec![Box::new(build)])
    }

    /// A Component is a fragment, since it changes the objects of the kustomization that includes it.
    fn is_fragment(&self, sources: &Sources) -> bool {
        let Ok(file) = sources.tree.read(&self.0) else {
            return false;
        };
        let documents = file.documents(&sources.change.budget).unwrap_or_default();
        documents
            .iter()
            .any(|document| document["kind"] == "Component")
    }
}
