//! All the code that talks to an API server. It is the only user of the kube client, and nothing here runs during an
//! admission review.
//!
//! A [`Cluster`] is the handle, and each file adds its calls to it.
//!
//! | files | job |
//! | --- | --- |
//! | `connect`, `kubeconfig`, `proxy`, `pinned` | finding the API server as kubectl does |
//! | `request`, `error` | one request, and its refusal as an [`ApiError`] |
//! | `resource`, `discovery`, `untyped`, `objects`, `any_object`, `writes` | reading and writing objects, for the commands |
//! | `watches`, `mirror`, `health`, `slim`, `indexes`, `mutators`, `feature_gates` | what `serve` keeps in memory |
//! | `trust`, `ca_secret`, `handover`, `secret_path` | how `serve` and the API server know each other |
//! | `queue`, `events`, `volumes`, `secret_copies` | what `serve` writes in the background |
//! | `webhooks`, `installation`, `replicas`, `probe` | an installed guard, seen from outside |
//! | `throwaway`, `tether` | the private API server of `check --rehearse` |

mod any_object;
mod ca_secret;
mod connect;
mod discovery;
mod error;
mod events;
mod feature_gates;
mod handover;
mod health;
mod indexes;
mod installation;
mod kubeconfig;
mod mirror;
mod mutators;
pub mod objects;
mod pinned;
mod probe;
mod proxy;
mod queue;
mod replicas;
mod request;
mod resource;
mod secret_copies;
mod secret_path;
mod slim;
mod tether;
mod throwaway;
mod trust;
mod untyped;
mod volumes;
mod watches;
mod webhooks;
mod writes;

pub use any_object::{AnyObject, Fields};
pub use ca_secret::SecretName;
pub use connect::Cluster;
pub use discovery::ServedKind;
pub use error::{ApiCause, ApiError, ApiErrorKind, CauseReason, GuardDenial};
pub use events::{Event, EventQueue};
pub use installation::Installation;
pub use mutators::{GroupResource, Mutator};
pub use probe::ProbeOutcome;
pub use queue::Queue;
pub use replicas::{Enforcement, Readiness, Replica};
pub use resource::{Address, Resource};
pub use secret_copies::{CopyStore, without_values};
pub use secret_path::SecretPath;
pub use throwaway::ThrowawayCluster;
pub use trust::{SelfManaged, Trust, TrustSource};
pub use untyped::{ApiUnavailable, Detail, FIELD_MANAGER, PatchOptions, Patched, WriteMode};
pub use watches::Watches;
pub use webhooks::{Labels, NAMESPACE_NAME_LABEL, SelectorLabels, Webhook, WebhookConfiguration};
pub use writes::{Verb, WriteOptions};
