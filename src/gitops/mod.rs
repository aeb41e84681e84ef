//! What Flux, Argo CD and Helm declare, and what they mean by it.
//!
//! - [`flux`], [`argo`] and [`kustomize`] hold the tools' specs as types, which [`read_lenient`] fills in. The
//!   `render` module plans its builds from them.
//! - [`SyncPolicy`] says how a tool applies an object and whether it prunes it. `check` predicts a sync with it.
//! - [`synced_by`] names the Kustomization, `HelmRelease` or Application that syncs a live object, for messages.
//! - [`SyncName`] names one of those as `gitops-guard mend` takes it.

mod annotations;
pub mod argo;
mod claim_templates;
pub mod flux;
mod ignored_fields;
pub mod kustomize;
mod owner;
mod recreation;
mod spec;
mod sync;
mod sync_name;

pub use annotations::{
    KUSTOMIZATION_FORCE_KEY, RESOURCE_SET_FORCE_KEY, Reconciler, allows_substitution,
    opts_out_of_pruning,
};
pub use claim_templates::{OTHER_STORAGE, OTHER_TEMPLATES, claim_template_advice};
pub use owner::synced_by;
pub use recreation::Recreation;
pub use spec::{Metadata, non_empty_or, read_lenient, scalar_texts};
pub use sync::{ApplyMethod, Removal, SyncPolicy, UpdateStrategy, is_typed_by_clients};
pub use sync_name::{SyncKind, SyncName, USUAL_ARGO_NAMESPACE};
