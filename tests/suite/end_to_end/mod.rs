//! The chart beside a real Argo CD, Flux, Helm and kube-controller-manager. `scripts/end-to-end` runs these.

mod argo;
mod exports;
mod flux;
mod git;
mod helm;
mod losses;
mod merges;
mod rendering;
mod repairs;
mod site;
