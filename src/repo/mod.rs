//! A repository's files, before and after a change. Every path and every byte of a pull request comes through here.

mod budget;
mod change;
mod file;
pub mod git;
pub mod paths;
mod tree;

pub use budget::{Budget, Exhausted};
pub use change::{Change, Earlier, STDIN};
pub use file::{ENCRYPTED, File, digest};
pub use tree::{Tree, Unreadable};
