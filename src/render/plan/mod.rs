//! What the tools use to turn a root into a plan. No program runs here, except Helm for the templates of sets.
//!
//! A tool reads everything through the `planner`, which keeps the `record` of what the root depends on. `sources`
//! decides which files a Git URL or a Flux source stands for. The other modules hold what several tools share.

mod argo_clusters;
pub mod artifact;
pub mod chart;
mod inflation;
pub mod kustomization;
pub mod paths;
mod planner;
mod record;
mod source_ref;
mod sources;
pub mod staging;
mod templates;

pub use argo_clusters::ArgoCluster;
pub use planner::{Checkout, ConfigValue, FindObject, Planner};
pub use record::{Destination, Plan, ReleaseIdentity};
pub use source_ref::{Revision, SourcePath, SourceRef};
pub use sources::{SharedSources, Sources};
pub use templates::{TemplateEngine, TemplateSyntax, flatten_parameters};
