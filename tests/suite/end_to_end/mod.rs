//! The chart beside a real Argo CD, Flux, Helm and kube-controller-manager. `scripts/end-to-end` runs these.

mod argo;
pub mod common;
mod git;

mod exports;
mod flux;
mod helm;
mod losses;
mod mending;
mod merges;
mod rendering;
mod repairs;
