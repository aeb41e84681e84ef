//! Deletes a Deployment, `StatefulSet` or `DaemonSet` while its pods go on running, and hands them to the one that
//! takes its name. `mend` and `resize` share these steps.
//!
//! No tool is paused meanwhile, because a parent sync or a commit can undo a pause, and the Helm CLI has none.
//! A plain orphaning delete would race every sync. A new workload with fewer replicas adopts the pods and scales them away,
//! claims and all, and Argo CD can prune whatever has no owner. Two things rule that out:
//!
//! - A finalizer keeps the old workload's name taken until its pods are held, so no sync can create the new one early.
//! - To hold an object is to make its Namespace an owner. No workload adopts a pod that has a controller, and nothing
//!   collects or prunes a claim that has an owner. Unlike any placeholder, a Namespace cannot be deleted from under them.

mod claims;
mod dependents;
mod handover;
mod labels;
mod listings;
mod removal;
mod replicas;

pub use claims::SetClaim;
pub use dependents::Dependents;
pub use handover::{announce_handover, plan_handover, relabel_for_return};
pub use labels::{Labels, has_labels};
pub use listings::Listings;
pub use removal::{
    add_missing_labels, forget_removal, is_recreated_at_once, plan_removal, remove_finalizer,
};
pub use replicas::{held_rollout, replicas_of, would_delete_claims};
