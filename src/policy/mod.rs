//! What the administrator and the owners of objects have asked for.

mod config;
mod managers;
mod mode;
mod overrides;
mod selectors;

pub use config::{Audience, FreezeAction, Frozen, Policy};
pub use managers::{Sender, Tool};
pub use mode::Mode;
pub use overrides::{Keep, MODE_KEY, Settings};
