//! Helpers with which a `Tool` turns a root into a plan. No program runs here, except Helm for the templates of
//! `ApplicationSet`s and `ResourceSet`s.
//!
//! A `Tool` reads everything through the `planner` module, which fills in the `record` of what the root depends on. The
//! `sources` module resolves a Git URL or a Flux source to its files. The other modules are shared by several `Tool`s.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod argo_clusters;
pub mod artifact;
pub mod chart;
pub mod ignore_rules;
mod inflation;
pub mod kustomization;
pub mod paths;
mod planner;
mod record;
mod remote_base;
mod source_ref;
mod sources;
pub mod staging;
mod templates;

pub use argo_clusters::ArgoCluster;
pub use planner::{Checkout, ConfigValue, Planner};
pub use record::{Destination, Plan, ReleaseIdentity};
pub use source_ref::{Revision, SourcePath, SourceRef};
pub use sources::{SharedSources, Sources};
pub use templates::{TemplateEngine, TemplateSyntax, UNKNOWN_PARAMETER, flatten_parameters};
