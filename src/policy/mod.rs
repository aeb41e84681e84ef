//! What the administrator and the owners of objects have asked for.

mod config;
mod deletions;
mod managers;
mod mode;
mod nullable;
mod opt_ins;
mod overrides;
mod selectors;

pub use config::{Audience, ConfigError, FreezeAction, Frozen, Policy, read_document};
pub use deletions::DeletionMode;
pub use managers::Tool;
pub use mode::Mode;
pub use opt_ins::Keep;
#[cfg(test)]
pub use overrides::FORCE_KEYS;
pub use overrides::{DELETIONS_KEY, MODE_KEY, Mistake, NamespaceLabels, Settings};
