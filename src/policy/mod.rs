//! What the administrator and the owners of objects have asked for.

mod config;
mod managers;
mod mode;
mod nullable;
mod opt_ins;
mod overrides;
mod selectors;

pub use config::{Audience, ConfigError, FreezeAction, Frozen, Policy, read_document};
pub use managers::Tool;
pub use mode::Mode;
pub use opt_ins::Keep;
pub use overrides::{MODE_KEY, Mistake, Settings};
