//! The addresses that a repository names for its charts and remote bases, and which of them `check` may contact.

mod address;
mod hosts;

pub use address::{RemoteResource, is_remote_from};
pub use hosts::{Host, Hosts};
