//! What the administrator and the owners of objects have asked for.

mod config;
mod deletions;
mod managers;
mod mode;
mod nullable;
mod opt_ins;
mod overrides;
mod selectors;
mod trash;

pub use config::{Audience, ConfigError, FreezeAction, Frozen, Policy, read_document};
pub use deletions::{Deleters, DeletionMode};
pub use managers::{Tool, edits_what_it_read};
pub use mode::Mode;
pub use opt_ins::Keep;
pub use overrides::{DELETIONS_KEY, MODE_KEY, Mistake, NamespaceLabels, Settings};
