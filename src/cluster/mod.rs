//! All that talks to an API server. Nothing here runs on the path of a review.

mod ca_secret;
mod connect;
mod events;
mod feature_gates;
mod kinds;
mod knowledge;
mod kubeconfig;
mod mirror;
mod mutators;
mod pinned;
mod probe;
mod proxy;
mod registration;
mod replicas;
mod resources;
mod slim;
mod storage;
mod trust;

pub use ca_secret::SecretName;
pub use connect::Cluster;
pub use events::{Event, EventQueue};
pub use kinds::Served;
pub use knowledge::Knowledge;
pub use registration::{Registration, Webhook};
pub use replicas::{Readiness, Replica};
pub use resources::{Address, Detail, FIELD_MANAGER, PatchOptions, Patched, Resource, Unavailable};
pub use trust::{SelfManaged, Trust, TrustSource};
