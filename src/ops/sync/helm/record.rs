//! One revision of a Helm release, as its Secret holds it: JSON, gzipped, in base64.
//!
//! The manifest and the values hold Secrets' values in the clear. So no error here quotes what it could not read.

use std::collections::BTreeMap;
use std::io::{Read, Write as _};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::cluster::Fields;
use crate::cluster::objects::ObjectPath;
use crate::object::Json;
use crate::ops::procedure::Write;
use crate::ops::sync::status::ObjectRef;

/// The limit on a record's size once it is unzipped. A Secret holds a megabyte, which gzip can inflate a thousandfold.
const MAX_INFLATED_MEBIBYTES: u64 = 32;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// How the description of a revision that `mend` has marked as failed begins.
const MARK_OF_MEND: &str = "gitops-guard mend: ";

/// The members of a record as their text, so that an edit keeps unknown keys and large numbers.
type Members = BTreeMap<String, Box<RawValue>>;

pub struct Record {
    pub revision: u64,
    pub status: String,
    pub description: String,
    /// The namespace that the release is installed in. Under Flux its records can be in another.
    pub namespace: String,
    pub manifest: String,
    pub is_applied_server_side: bool,
    /// When the record was last written. Its label `modifiedAt` is inherited from the revision before, so it is no use.
    pub written_at: Option<Timestamp>,
    pub running_hooks: Vec<ObjectRef>,
    secret: ObjectPath,
    resource_version: String,
    members: Members,
}

impl Record {
    pub fn decode(secret: Json<'_>) -> Result<Self> {
        let payload = inflate(&secret.at("data.release").string())?;
        let members: Members =
            serde_json::from_slice(&payload).map_err(|_| anyhow!("it holds no JSON object"))?;
        let info: Value = member(&members, "info")?;
        let namespace: String = member(&members, "namespace")?;
        let hooks: Vec<Value> = member(&members, "hooks")?;
        let apply_method: String = member(&members, "apply_method")?;
        ensure!(info.is_object(), "it has no status");

        let mut running_hooks = Vec::new();
        for hook in &hooks {
            if hook.text("last_run.phase") == "Running" {
                running_hooks.push(ObjectRef::new(
                    hook.text("kind"),
                    &namespace,
                    hook.text("name"),
                ));
            }
        }
        let metadata = secret.get("metadata");
        Ok(Self {
            revision: member(&members, "version")?,
            status: info.text("status").to_owned(),
            description: info.text("description").to_owned(),
            manifest: member(&members, "manifest")?,
            is_applied_server_side: apply_method == "ssa",
            written_at: last_write(metadata),
            secret: ObjectPath::new::<Secret>(
                &metadata.get("namespace").string(),
                &metadata.get("name").string(),
            ),
            resource_version: metadata.get("resourceVersion").string().into_owned(),
            namespace,
            running_hooks,
            members,
        })
    }

    pub fn is_pending(&self) -> bool {
        self.status.starts_with("pending-")
    }

    /// Whether the status is a transitional one, which a record has only while Helm runs or after it was interrupted.
    pub fn is_under_way(&self) -> bool {
        self.is_pending() || self.status == "uninstalling"
    }

    pub fn was_failed_by_mend(&self) -> bool {
        self.description.starts_with(MARK_OF_MEND)
    }

    /// The write that marks the revision as failed, from which Helm can upgrade. Marking it as deployed would vouch for
    /// a manifest that may never have been applied in full.
    pub fn mark_failed(&self, reason: &str) -> Result<Write> {
        let mut info: Value = member(&self.members, "info")?;
        info["status"] = json!("failed");
        info["description"] = json!(format!("{MARK_OF_MEND}{reason}"));
        let mut patch = self.patch_with("info", &info)?;
        // Helm selects records by the label, and reads their status from the payload.
        patch["metadata"]["labels"] = json!({"status": "failed"});
        Ok(self.write(patch))
    }

    pub fn replace_manifest(&self, manifest: &str) -> Result<Write> {
        let patch = self.patch_with("manifest", &json!(manifest))?;
        Ok(self.write(patch))
    }

    fn patch_with(&self, key: &str, value: &Value) -> Result<Value> {
        let mut members = self.members.clone();
        members.insert(key.to_owned(), to_raw_value(value)?);
        Ok(json!({
            "metadata": {"resourceVersion": self.resource_version},
            "data": {"release": deflate(&serde_json::to_vec(&members)?)?},
        }))
    }

    fn write(&self, patch: Value) -> Write {
        Write::Patch {
            object: self.secret.clone(),
            patch,
        }
    }
}

/// A member that is missing or null has its default.
fn member<T: DeserializeOwned + Default>(members: &Members, key: &str) -> Result<T> {
    let text = members.get(key).map_or("null", |raw| raw.get());
    let value: Option<T> =
        serde_json::from_str(text).map_err(|_| anyhow!("its {key} has the wrong type"))?;
    Ok(value.unwrap_or_default())
}

fn last_write(metadata: Json<'_>) -> Option<Timestamp> {
    let mut times = vec![metadata.get("creationTimestamp")];
    for entry in metadata.get("managedFields").items() {
        times.push(entry.get("time"));
    }
    let parsed = times.iter().filter_map(|time| time.string().parse().ok());
    parsed.max()
}

/// Helm encodes the payload in base64, and the API server does so once more.
fn inflate(encoded: &str) -> Result<Vec<u8>> {
    let once = BASE64_STANDARD.decode(encoded).ok();
    let twice = once.and_then(|once| BASE64_STANDARD.decode(once).ok());
    let bytes = twice.context("it is not in base64")?;
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(bytes);
    }
    let limit = MAX_INFLATED_MEBIBYTES << 20;
    let mut payload = Vec::new();
    GzDecoder::new(bytes.as_slice())
        .take(limit + 1)
        .read_to_end(&mut payload)
        .context("its gzip is damaged")?;
    ensure!(
        payload.len() as u64 <= limit,
        "it inflates past {MAX_INFLATED_MEBIBYTES} MiB"
    );
    Ok(payload)
}

fn deflate(payload: &[u8]) -> Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(payload)?;
    let once = BASE64_STANDARD.encode(encoder.finish()?);
    Ok(BASE64_STANDARD.encode(once))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    fn decoded(payload: &[u8]) -> Result<Record> {
        Record::decode(parse(
            json!({"data": {"release": deflate(payload).unwrap()}}),
        ))
    }

    #[test]
    fn an_edit_changes_the_label_and_the_payload_and_keeps_the_rest_as_it_was() {
        let config = r#""config":{"b":12345678901234567890123,"a":1.0}"#;
        let payload = format!(r#"{{"version":2,"info":{{"status":"pending-upgrade"}},{config}}}"#);
        let record = decoded(payload.as_bytes()).unwrap();
        let Write::Patch { patch, .. } = record.mark_failed("why").unwrap() else {
            panic!("it is no patch");
        };
        assert_eq!(patch.label("status"), Some("failed"));
        let edited = Record::decode(parse(patch.clone())).unwrap();
        assert_eq!(edited.status, "failed");
        assert!(edited.was_failed_by_mend());
        let text = String::from_utf8(inflate(patch.text("data.release")).unwrap()).unwrap();
        assert!(text.contains(config), "{text}");
    }

    #[test]
    fn a_bad_record_is_refused_without_being_quoted() {
        for (payload, reason) in [
            (&br#""hunter2""#[..], "it holds no JSON object"),
            (
                br#"{"info":{},"version":"hunter2"}"#,
                "its version has the wrong type",
            ),
            (br#"{"info":"hunter2"}"#, "it has no status"),
            (&vec![b' '; 33 << 20], "it inflates past 32 MiB"),
        ] {
            let error = decoded(payload).err().unwrap();
            assert_eq!(format!("{error:#}"), reason);
        }
    }
}
