//! What the guard knows of a cluster's claims and volumes. The webhook's watches and the commands
//! fill these indexes, and the rules read them through [`Storage`].

mod binding;
mod claims;
mod location;
mod persistent_volume;
pub mod record;
mod secrets_left;
mod view;
mod volumes;

pub use binding::{Binding, BindingState};
pub use claims::{Claim, ClaimName, Claims};
pub use persistent_volume::{ClaimRef, RECLAIM_POLICY, is_released, is_retained, scalar_text};
pub use secrets_left::{SECRETS_LEFT_KEY, SecretNames, SecretsLeft};
pub use view::{Storage, Visibility};
pub use volumes::{Retention, Volume, Volumes};
