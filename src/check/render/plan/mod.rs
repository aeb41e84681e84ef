//! Turns a root into a job, as its tool would read it. No program runs here.

mod application;
mod chart;
mod context;
mod flux;
mod generator;
mod helm_release;
mod inflation;
mod kustomization;
mod overlay;
mod sources;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use chart::inputs as chart_inputs;
use context::Context;
pub use context::{Lookup, Reference};
pub use sources::Sources;

use super::failure::Failure;
use super::job::{Files, Job, Rendered, Step};
use super::root::{Declaration, RootKind};
use super::tree::folder_of;

pub struct Plan {
    pub job: Result<Arc<Job>, Failure>,
    /// The files of the repository that it read.
    pub inputs: BTreeSet<PathBuf>,
    /// The folders that Flux builds for it, or that a generator picks from.
    pub folders: Vec<PathBuf>,
    /// What it asked the cluster for, and got.
    pub lookups: Vec<(Reference, Option<Arc<Rendered>>)>,
}

pub fn plan(root: &Declaration, sources: &Sources, lookup: Lookup) -> Plan {
    let mut context = Context::new(sources, lookup);
    let tree = sources.tree;
    let steps = match root {
        Declaration::Object(RootKind::Kustomization, object) => flux::plan(&mut context, object).map(|step| vec![step]),
        Declaration::Object(RootKind::HelmRelease, object) => {
            helm_release::plan(&mut context, object).map(|step| vec![step])
        }
        Declaration::Object(RootKind::Application, object) => application::plan(&mut context, object),
        Declaration::Object(RootKind::Generator, object) => Err(generator::refuse(&mut context, object)),
        Declaration::Kustomization(file) => kustomization::read(&mut context, tree, folder_of(file))
            .and_then(|found| kustomization::stage(&mut context, tree, folder_of(file), found.unwrap_or_default()))
            .map(|build| vec![Step::Kustomize(build)]),
        Declaration::Plain(path) => {
            context.read(tree, path).map(|file| vec![Step::Manifests(Files::from([(path.clone(), file)]))])
        }
    };
    let Context { job, inputs, folders, lookups, .. } = context;
    Plan { job: steps.map(|steps| Arc::new(Job { steps, ..job })), inputs, folders, lookups }
}
