//! `gitops-guard rules` prints the table of immutable fields, or with `--list` every rule. The tests of both write the
//! same as pages of the manual.

pub mod fields;
pub mod list;
