//! The Secret in which the trash keeps a deleted one. It is a stored format: every later version must read it.
//!
//! The copy is an Opaque Secret with none of the original's labels or annotations, so no controller takes it for the
//! original. Its metadata says which Secret it holds, and has no value of it.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::Json;
use crate::object::text::sha256_hex;

/// The label of every copy. Its value is the namespace of the original.
pub const NAMESPACE_LABEL: &str = "gitops-guard.io/copy-from";
/// The annotation of every copy. Its value is a [`CopyRecord`].
pub const COPY_KEY: &str = "gitops-guard.io/copy";
/// The key in a copy's data under which the whole original is, as JSON.
pub const ORIGINAL_KEY: &str = "secret.json";

/// Raise this when adding a reason to keep a copy. An older replica cannot read such a copy, and so never removes it.
const VERSION: u32 = 1;
const HASH_DIGITS_IN_NAME: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CopyRecord {
    version: u32,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// When the original was created.
    pub created: Timestamp,
    /// When the original was deleted, or `restore` replaced its value.
    pub deleted: Timestamp,
    /// The size of the original as JSON.
    pub bytes: usize,
    /// Set if `restore` has replaced this value. It lists the uids of the claims whose pods ran with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used_by_claims: Option<Vec<String>>,
    /// Whether a restored volume was waiting for its claim. The next install binds that volume and generates a new
    /// password, after which nothing would show that the volume needs this one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub beside_reserved_volume: bool,
}

/// A copy as it is listed, without its data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretCopy {
    /// The name of the copy itself.
    pub name: String,
    pub original: CopyRecord,
}

impl SecretCopy {
    /// `annotation` is the value of [`COPY_KEY`]. Returns `None` if that is damaged, or from a later version.
    pub fn read(name: &str, annotation: &str) -> Option<Self> {
        let original: CopyRecord = serde_json::from_str(annotation).ok()?;
        if original.version != VERSION {
            return None;
        }
        Some(Self {
            name: name.to_owned(),
            original,
        })
    }

    /// Describes the copy of a Secret that goes at the time `now`.
    pub fn of(secret: Json<'_>, now: Timestamp) -> Self {
        let metadata = secret.get("metadata");
        let text_at = |key: &str| metadata.get(key).string().into_owned();
        // The API server's times are whole seconds, and these are compared with them.
        let deleted = Timestamp::from_second(now.as_second()).unwrap_or(now);
        Self::named_after(CopyRecord {
            version: VERSION,
            namespace: text_at("namespace"),
            name: text_at("name"),
            uid: text_at("uid"),
            resource_version: text_at("resourceVersion"),
            created: text_at("creationTimestamp").parse().unwrap_or(deleted),
            deleted,
            bytes: secret.text().len(),
            used_by_claims: None,
            beside_reserved_volume: false,
        })
    }

    /// Describes the copy of a Secret whose value `restore` is about to replace.
    pub fn of_replaced(secret: Json<'_>, now: Timestamp, claim_uids: Vec<String>) -> Self {
        Self::named_after(CopyRecord {
            used_by_claims: Some(claim_uids),
            ..Self::of(secret, now).original
        })
    }

    /// A delete can be reviewed several times, as when it is refused and retried. Reviews of the same version in the
    /// same minute give the same name, and so one copy. A later one gets a new copy, whose time starts afresh.
    fn named_after(original: CopyRecord) -> Self {
        let minute = original.deleted.as_second() / 60;
        let identity = json!([
            original.uid,
            original.resource_version,
            minute,
            original.used_by_claims
        ]);
        let mut hash = sha256_hex(&identity.to_string());
        hash.truncate(HASH_DIGITS_IN_NAME);
        Self {
            name: format!("trash-{}-{hash}", original.namespace),
            original,
        }
    }

    /// The body that creates the copy. `secret` is the original, as JSON.
    pub fn manifest(&self, secret: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": self.name,
                "labels": {NAMESPACE_LABEL: self.original.namespace},
                "annotations": {COPY_KEY: json!(self.original).to_string()},
            },
            "type": "Opaque",
            "immutable": true,
            "data": {ORIGINAL_KEY: BASE64_STANDARD.encode(secret)},
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    const RELEASED: &str = include_str!("../../../../tests/data/released/secret-copy.json");

    #[test]
    fn the_released_copy_is_read_and_written_the_same() {
        let stored: Value = serde_json::from_str(RELEASED).unwrap();
        let name = stored["metadata"]["name"].as_str().unwrap();
        let annotation = stored["metadata"]["annotations"][COPY_KEY]
            .as_str()
            .unwrap();
        let copy = SecretCopy::read(name, annotation).unwrap();
        assert_eq!(copy.original.namespace, "shop");
        assert_eq!(copy.original.name, "db");

        let encoded = stored["data"][ORIGINAL_KEY].as_str().unwrap();
        let secret = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        assert_eq!(SecretCopy::of(parse(&secret), copy.original.deleted), copy);
        let mut written = copy.manifest(&secret);
        written["metadata"]["namespace"] = json!("gitops-guard");
        assert_eq!(written, stored);

        let later_version = annotation.replace(r#""version":1"#, r#""version":2"#);
        assert_eq!(SecretCopy::read(name, &later_version), None);
    }

    #[test]
    fn a_repeated_review_gives_one_copy_for_each_version_and_minute() {
        let name = |resource_version: &str, time: &str| {
            let secret = json!({"metadata": {"uid": "u", "resourceVersion": resource_version}});
            let now = format!("2026-12-01T10:{time}Z").parse().unwrap();
            SecretCopy::of(parse(secret), now).name
        };
        assert_eq!(name("1", "00:00"), name("1", "00:59"));
        assert_ne!(name("1", "00:00"), name("2", "00:00"));
        assert_ne!(name("1", "00:00"), name("1", "01:00"));
    }
}
