//! Gathers all that a kustomization refers to into a build, in a form that does not let kustomize read anything else.
//!
//! No path or address that a pull request wrote reaches kustomize. Each kustomization is rewritten into a numbered
//! folder, and each file that it names is copied into a numbered folder inside that one. So no file can take the place
//! of another, and kustomize keeps its load restrictions although Flux lets a kustomization read any file of its
//! source.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod deletions;
mod plugins;
mod stager;

pub use stager::stage;
