//! A repository's files, before and after a change. Every path and every byte of a pull request comes through here.

mod budget;
mod change;
mod file;
pub mod git;
pub mod paths;
mod tree;

pub use budget::{Budget, BudgetExceeded};
pub use change::{Change, Earlier, STDIN};
pub use file::{File, SOPS_VALUE_PREFIX, digest};
pub use tree::{Tree, Unreadable};

mod transition;
pub use transition::{Extent, KindAndName, NamedManifest, WalkedFile};
// TRANSITION: use BudgetExceeded
pub use budget::BudgetExceeded as Exhausted;
// TRANSITION: use SOPS_VALUE_PREFIX
pub use file::SOPS_VALUE_PREFIX as ENCRYPTED;
