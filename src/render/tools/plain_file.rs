//! A file of manifests that no other root includes. Discovery falls back on this for every file that no other `Tool`
//! recognizes.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use std::path::PathBuf;

use crate::render::failure::Failure;
use crate::render::plan::Planner;
use crate::render::run::RenderSteps;
use crate::render::tool::{DeclaredBy, Tool};

#[derive(PartialEq)]
pub struct PlainFile(pub PathBuf);

impl Tool for PlainFile {
    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::PlainFile(&self.0)
    }

    /// There are no steps, since a plain file's job is always that of its manifests as they are written.
    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let tree = &planner.sources.tree;
        planner.read_resource(tree, &self.0)?;
        Ok(RenderSteps::new())
    }
}
