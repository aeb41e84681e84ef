//! `gitops-guard rules` prints the table of immutable fields, or with `--list` every rule. The tests of both modules
//! generate pages of the manual from the same data.

pub mod fields;
pub mod list;
