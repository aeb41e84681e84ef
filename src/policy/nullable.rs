//! Lets every section of the configuration be null.

use serde::{Deserialize, Deserializer};

/// Deserializes a null section as its default. YAML reads a key as null when all the lines under it are commented out.
pub(super) fn default_if_null<'de, D, T>(section: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(section)?.unwrap_or_default())
}
