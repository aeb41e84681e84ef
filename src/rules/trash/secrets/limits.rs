//! The copies that exist, and whether there is room for another. Anyone who may create and delete Secrets in one
//! namespace can have the guard write copies, so without limits a tenant could fill etcd.

use std::collections::BTreeMap;
use std::fmt;

use super::copy::{CopyRecord, SecretCopy};

const MIB: usize = 1 << 20;
/// The API server refuses a Secret with more data than this, and the whole original is the data of its copy.
const MAX_BYTES_OF_ONE: usize = MIB;
const MAX_PER_NAMESPACE: Size = Size {
    copies: 2_000,
    bytes: 16 * MIB,
};
/// etcd's default quota is 2 GiB.
const MAX_IN_ALL: Size = Size {
    copies: 10_000,
    bytes: 128 * MIB,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub copies: usize,
    pub bytes: usize,
}

impl Size {
    fn with(self, original: &CopyRecord) -> Self {
        Self {
            copies: self.copies + 1,
            bytes: self.bytes.saturating_add(original.bytes),
        }
    }

    fn without(self, original: &CopyRecord) -> Self {
        Self {
            copies: self.copies.saturating_sub(1),
            bytes: self.bytes.saturating_sub(original.bytes),
        }
    }

    fn exceeds(self, limit: Self) -> bool {
        self.copies > limit.copies || self.bytes > limit.bytes
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} Secrets or {} MiB", self.copies, self.bytes / MIB)
    }
}

/// The limit that a copy would exceed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("it is larger than 1 MiB as JSON")]
    OfOneSecret,
    #[error("the trash keeps at most {MAX_PER_NAMESPACE} for one namespace")]
    OfNamespace,
    #[error("the trash keeps at most {MAX_IN_ALL} in all")]
    InAll,
}

#[derive(Default)]
pub struct Copies {
    by_name: BTreeMap<String, CopyRecord>,
    /// By the namespace of the originals.
    sizes: BTreeMap<String, Size>,
    total: Size,
}

impl Copies {
    pub fn insert(&mut self, copy: SecretCopy) {
        self.remove(&copy.name);
        let original = copy.original;
        let size = self.sizes.entry(original.namespace.clone()).or_default();
        *size = size.with(&original);
        self.total = self.total.with(&original);
        self.by_name.insert(copy.name, original);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(original) = self.by_name.remove(name) else {
            return;
        };
        self.total = self.total.without(&original);
        let rest = self.size_of(&original.namespace).without(&original);
        if rest.copies == 0 {
            self.sizes.remove(&original.namespace);
        } else {
            self.sizes.insert(original.namespace, rest);
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// The name of each copy, with what it holds.
    pub fn all(&self) -> impl Iterator<Item = (&String, &CopyRecord)> {
        self.by_name.iter()
    }

    pub fn total(&self) -> Size {
        self.total
    }

    fn size_of(&self, namespace: &str) -> Size {
        self.sizes.get(namespace).copied().unwrap_or_default()
    }

    /// No copy is ever removed to make room, since a tenant could then push out the Secrets of a kept volume.
    pub fn check_room_for(&self, original: &CopyRecord) -> Result<(), Limit> {
        let of_namespace = self.size_of(&original.namespace).with(original);
        if original.bytes > MAX_BYTES_OF_ONE {
            Err(Limit::OfOneSecret)
        } else if of_namespace.exceeds(MAX_PER_NAMESPACE) {
            Err(Limit::OfNamespace)
        } else if self.total.with(original).exceeds(MAX_IN_ALL) {
            Err(Limit::InAll)
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    /// Adds copies of this size until a limit stops it. Returns how many there was room for, and that limit.
    fn fill(copies: &mut Copies, namespace: &str, bytes: usize) -> (usize, Limit) {
        let secret = parse(json!({"metadata": {"namespace": namespace}}));
        let mut copy = SecretCopy::of(secret, Timestamp::UNIX_EPOCH);
        copy.original.bytes = bytes;
        let mut added = 0;
        loop {
            if let Err(limit) = copies.check_room_for(&copy.original) {
                return (added, limit);
            }
            copy.name = format!("{namespace}-{added}");
            // The replica that writes a copy also learns of it from its watch.
            copies.insert(copy.clone());
            copies.insert(copy.clone());
            added += 1;
        }
    }

    #[test]
    fn the_count_is_limited_for_each_namespace_and_in_all() {
        let mut copies = Copies::default();
        for namespace in ["a", "b", "c", "d", "e"] {
            assert_eq!(fill(&mut copies, namespace, 1), (2_000, Limit::OfNamespace));
        }
        assert_eq!(fill(&mut copies, "f", 1), (0, Limit::InAll));
        copies.remove("a-0");
        assert_eq!(fill(&mut copies, "f", 1), (1, Limit::InAll));
    }

    #[test]
    fn the_bytes_are_limited_for_one_secret_for_each_namespace_and_in_all() {
        let mut copies = Copies::default();
        assert_eq!(fill(&mut copies, "a", MIB + 1), (0, Limit::OfOneSecret));
        for namespace in ["a", "b", "c", "d", "e", "f", "g", "h"] {
            assert_eq!(fill(&mut copies, namespace, MIB), (16, Limit::OfNamespace));
        }
        assert_eq!(fill(&mut copies, "i", 1), (0, Limit::InAll));
    }
}
