//! A repository's files, before and after a change. The `render` and `check` modules read a pull request only through
//! this one, so this is where symbolic links are confined to the repository and sizes are limited.
//!
//! A [`Change`] is two [`Tree`]s. A tree maps paths to [`File`]s, which it reads on demand from the disk or from Git.

mod budget;
mod change;
mod exclusions;
mod file;
pub mod git;
mod load;
pub mod paths;
mod storage;
mod tree;
mod tree_building;

pub use budget::{Budget, BudgetExceeded};
pub use change::{Change, NamedManifest};
pub use file::{File, KindAndName, SOPS_VALUE_PREFIX, digest};
pub use load::{Earlier, Extent, STDIN};
pub use tree::{Tree, Unreadable, WalkedFile};
