//! All that talks to an API server. Nothing here runs on the path of a review.

mod ca_secret;
mod connect;
mod events;
mod feature_gates;
mod handover;
mod indexes;
mod installation;
mod kinds;
mod kubeconfig;
mod mirror;
mod mutators;
mod pinned;
mod probe;
mod proxy;
mod queue;
mod registration;
mod replicas;
mod resources;
mod slim;
mod trust;
mod volumes;
mod watches;

pub use ca_secret::SecretName;
pub use connect::Cluster;
pub use events::{Event, EventQueue};
pub use installation::Installation;
pub use kinds::Served;
pub use queue::Queue;
pub use registration::{Registration, Webhook};
pub use replicas::{Enforcement, Readiness, Replica};
pub use resources::{Address, Detail, FIELD_MANAGER, PatchOptions, Patched, Resource, Unavailable};
pub use trust::{SelfManaged, Trust, TrustSource};
pub use watches::Watches;
