//! What Flux, Argo CD and Helm declare, and what they mean by it.

pub mod argo;
pub mod flux;
pub mod kustomize;
mod marks;
mod owner;
mod spec;
mod sync;

pub use marks::{FORCE_KEYS, Reconciler, is_forced, is_spared_from_prunes, substitutes_in};
pub use owner::owner;
pub use spec::{Metadata, or, read, scalars};
pub use sync::{Method, Removal, SyncPolicy, Update};
