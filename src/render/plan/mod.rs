//! Turns a root into a job, as its tool would read it. Only the templates of sets take a program here.

mod application;
mod application_set;
mod artifact;
mod chart;
mod clusters;
mod context;
mod flux;
mod helm_release;
mod inflation;
mod kustomization;
mod overlay;
mod registered;
mod resource_set;
mod sources;

use std::path::Path;

pub use chart::{environment, inputs as chart_inputs};
use context::{Context, Lookup};
pub use context::{Destination, Plan};
pub use sources::{Revision, Shared, Sources};

use super::declaration::Declaration;
use super::failure::Failure;
use super::job::Step;
use crate::gitops::Reconciler;
use crate::repo::paths::folder_of;

pub fn plan(root: &Declaration, sources: &Sources, lookup: Lookup) -> Plan {
    let mut context = Context::new(sources, lookup);
    context.job.secrets = root
        .object()
        .map(|object| object.secrets.clone())
        .unwrap_or_default();
    let steps = match root {
        Declaration::Object(Reconciler::Kustomization, object) => flux::plan(&mut context, object),
        Declaration::Object(Reconciler::HelmRelease, object) => {
            helm_release::plan(&mut context, object)
        }
        Declaration::Object(Reconciler::Application, object) => {
            application::plan(&mut context, object)
        }
        Declaration::Object(Reconciler::ApplicationSet, object) if sources.renders => {
            application_set::plan(&mut context, object)
        }
        Declaration::Object(Reconciler::ResourceSet, object) if sources.renders => {
            resource_set::plan(&mut context, object)
        }
        Declaration::Object(..) => {
            context.plan.has_chart = true;
            Ok(Vec::new())
        }
        Declaration::Chart(file, variant) => chart::alone(&mut context, folder_of(file), variant),
        Declaration::Kustomization(file) => overlay(&mut context, folder_of(file)),
        Declaration::Plain(path) => context
            .read_resource(&sources.tree, path)
            .map(|_| Vec::new()),
    };
    let is_as_written = !sources.renders || root.is_plain();
    context.finish((!is_as_written).then_some(steps))
}

fn overlay(context: &mut Context, folder: &Path) -> Result<Vec<Step>, Failure> {
    let tree = &context.sources.tree;
    let fields = kustomization::read(context, tree, folder)?.unwrap_or_default();
    Ok(vec![Step::Kustomize(kustomization::stage(
        context, tree, folder, fields,
    )?)])
}
