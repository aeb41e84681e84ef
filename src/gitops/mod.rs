//! What Flux, Argo CD and Helm declare, and what they mean by it.

pub mod argo;
pub mod flux;
pub mod kustomize;
mod marks;
mod owner;
mod spec;
mod sync;

pub use marks::{
    FORCE_KEYS, KUSTOMIZATION_FORCE_KEY, RESOURCE_SET_FORCE_KEY, Reconciler, allows_substitution,
    is_forced, opts_out_of_pruning,
};
pub use owner::synced_by;
pub use spec::{Metadata, non_empty_or, read_lenient, scalar_texts};
pub use sync::{ApplyMethod, Removal, SyncPolicy, UpdateStrategy};

mod transition;
// TRANSITION: use read_lenient
pub use spec::read_lenient as read;
// TRANSITION: use non_empty_or
pub use spec::non_empty_or as or;
// TRANSITION: use scalar_texts
pub use spec::scalar_texts as scalars;
// TRANSITION: use allows_substitution
pub use marks::allows_substitution as substitutes_in;
// TRANSITION: use opts_out_of_pruning
pub use marks::opts_out_of_pruning as is_spared_from_prunes;
// TRANSITION: use synced_by
pub use owner::synced_by as owner;
// TRANSITION: use UpdateStrategy
pub use sync::UpdateStrategy as Update;
// TRANSITION: use ApplyMethod
pub use sync::ApplyMethod as Method;
