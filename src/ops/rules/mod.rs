//! `gitops-guard rules` prints the table of immutable fields, or with `--list` every rule. `docs/fields.md`
//! and `docs/rule-list.md` are generated from the same data.

pub mod fields;
pub mod list;
