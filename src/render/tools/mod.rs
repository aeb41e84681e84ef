//! The registry of tools, which are the kinds of root. Discovery, the graph and the schedule ask it which root an
//! object or a file declares.
//!
//! To add a tool, write a module whose type implements [`Tool`], and add that type to [`TOOLS`].
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod application;
mod application_set;
mod chart;
mod fleet;
mod flux_kustomization;
mod helm_release;
mod helmfile;
mod kustomize;
mod other_installer;
mod plain_file;
mod resource_set;

use std::path::Path;
use std::sync::Arc;

use super::object::Object;
use super::tool::{Declaration, Tool};
use crate::repo::File;

/// Every tool. The first one that recognizes an object or a file handles it.
static TOOLS: &[Registration] = &[
    register::<flux_kustomization::FluxKustomization>(),
    register::<helm_release::HelmRelease>(),
    register::<resource_set::ResourceSet>(),
    register::<application::Application>(),
    register::<application_set::ApplicationSet>(),
    register::<kustomize::KustomizationFile>(),
    register::<chart::StandaloneChart>(),
    register::<fleet::FleetBundle>(),
    register::<helmfile::Helmfile>(),
    register::<other_installer::OtherInstaller>(),
];

/// The functions of a [`Tool`] that are called before there is a root.
struct Registration {
    from_object: fn(&Arc<Object>) -> Option<Declaration>,
    from_file: fn(&Path) -> Option<Declaration>,
    may_be_declared_in: fn(&File) -> bool,
}

const fn register<T: Tool>() -> Registration {
    Registration {
        from_object: |object| T::from_object(object).map(Declaration::new),
        from_file: |path| T::from_file(path).map(Declaration::new),
        may_be_declared_in: T::may_be_declared_in,
    }
}

pub fn declared_by_object(object: &Arc<Object>) -> Option<Declaration> {
    TOOLS.iter().find_map(|tool| (tool.from_object)(object))
}

pub fn declared_by_file(path: &Path) -> Option<Declaration> {
    TOOLS.iter().find_map(|tool| (tool.from_file)(path))
}

/// Whether the file may hold the object of a root that refers to other folders.
pub fn may_be_declared_in(file: &File) -> bool {
    TOOLS.iter().any(|tool| (tool.may_be_declared_in)(file))
}

/// The root of a file of manifests that no tool recognizes and no other root includes.
pub fn plain_file(path: &Path) -> Declaration {
    Declaration::new(plain_file::PlainFile(path.to_owned()))
}
