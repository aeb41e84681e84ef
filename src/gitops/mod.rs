//! What Flux, Argo CD and Helm declare, and what they mean by it.

mod owner;

pub use owner::owner;
