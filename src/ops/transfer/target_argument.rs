//! The value of `--to` in `restore` and `move`.

use std::str::FromStr;

use anyhow::{Result, ensure};

use crate::object::text::{is_namespace_name, is_object_name};
use crate::ops::storage::ClaimName;

#[derive(Clone, Debug)]
pub struct TargetArgument {
    namespace: Option<String>,
    name: String,
}

impl TargetArgument {
    pub fn with_default_namespace(&self, namespace: &str) -> ClaimName {
        ClaimName::new(self.namespace.as_deref().unwrap_or(namespace), &self.name)
    }
}

impl FromStr for TargetArgument {
    type Err = anyhow::Error;

    /// Parses and validates the name. The API server accepts any text in a `claimRef`, so the volume could otherwise be
    /// reserved for a claim that cannot exist.
    fn from_str(text: &str) -> Result<Self> {
        let (namespace, name) = match text.split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, text),
        };
        ensure!(
            is_object_name(name) && namespace.is_none_or(is_namespace_name),
            "no PVC can have this name; write NAME or NAMESPACE/NAME, in lower-case letters, digits and dashes"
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

    fn claim_named_by(text: &str) -> Option<String> {
        let target: TargetArgument = text.parse().ok()?;
        Some(target.with_default_namespace("shop").to_string())
    }

    #[test]
    fn a_target_is_a_name_that_a_claim_can_have() {
        assert_eq!(claim_named_by("data-0").unwrap(), "shop/data-0");
        assert_eq!(claim_named_by("a/b.c").unwrap(), "a/b.c");
        for text in [
            "", "a/", "/b", "a/b/c", "Data", "data ", "-a", "a..b", "a.b/c",
        ] {
            assert_eq!(claim_named_by(text), None, "{text}");
        }
    }
}
