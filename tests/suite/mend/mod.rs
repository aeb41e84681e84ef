//! `stuck` and `mend` on releases of Helm 3 and 4, beside the real workload controllers and garbage collector.
//! `end_to_end` has the cases for Flux and Argo CD.

mod chart;
pub mod interruptions;
mod limits;
pub mod objects;
mod records;
mod replacements;
pub mod site;
