//! `gitops-guard rules`

pub mod fields;
pub mod list;
