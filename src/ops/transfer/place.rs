//! The name of a claim, whichever claim has it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ops::procedure::objects::text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub namespace: String,
    pub name: String,
}

impl Place {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// From an object's metadata, or from a `claimRef`.
    pub fn of(reference: &Value) -> Self {
        Self::new(text(&reference["namespace"]), text(&reference["name"]))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A `--to`.
#[derive(Clone, Debug)]
pub struct Target {
    namespace: Option<String>,
    name: String,
}

impl Target {
    pub fn seen_from(&self, namespace: &str) -> Place {
        Place::new(self.namespace.as_deref().unwrap_or(namespace), &self.name)
    }
}

impl FromStr for Target {
    type Err = anyhow::Error;

    /// The API server takes any text in a `claimRef`, and the volume would wait for a claim that cannot exist.
    fn from_str(text: &str) -> Result<Self> {
        let (namespace, name) = text
            .split_once('/')
            .map_or((None, text), |(namespace, name)| (Some(namespace), name));
        let is_label = |part: &str| {
            let is_allowed =
                |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
            !part.is_empty() && part.trim_matches('-') == part && part.bytes().all(is_allowed)
        };
        ensure!(
            name.len() <= 253
                && name.split('.').all(is_label)
                && namespace.is_none_or(|it| it.len() <= 63 && is_label(it)),
            "no claim can have this name; write NAME or NAMESPACE/NAME, in lower-case letters, digits and dashes"
        );
        Ok(Self {
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_a_name_that_a_claim_can_have() {
        let read = |text: &str| {
            text.parse::<Target>()
                .map(|target| target.seen_from("shop").to_string())
                .ok()
        };
        assert_eq!(
            ["data-0", "a/b.c"].map(read),
            ["shop/data-0", "a/b.c"].map(|place| Some(place.to_owned()))
        );
        for text in [
            "", "a/", "/b", "a/b/c", "Data", "data ", "-a", "a..b", "a.b/c",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
