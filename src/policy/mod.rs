//! What the administrator and the owners of objects have asked for.
//!
//! [`Policy`] is the configuration file. [`Settings`] is that configuration as it applies to one object, once the
//! labels of the object's namespace and its own annotations have been taken into account.

mod config;
mod deletions;
mod frozen;
mod managers;
mod mode;
mod nullable;
mod opt_ins;
mod overrides;
mod selectors;
mod trash;
mod yaml;

pub use config::Policy;
pub use deletions::{Deleters, DeletionMode};
pub use frozen::{Audience, FreezeAction, Frozen};
pub use managers::{Tool, edits_what_it_read};
pub use mode::Mode;
pub use opt_ins::Keep;
pub use overrides::{DELETIONS_KEY, MODE_KEY, Mistake, NamespaceLabels, Settings};
pub use yaml::ConfigError;
