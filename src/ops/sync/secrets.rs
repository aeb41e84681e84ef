//! Reads the Secrets whose values a sync's error could hold, so that those values can be hidden.
//!
//! Flux takes `valuesFrom` and `substituteFrom` from the sync's own namespace, and Argo CD keeps its credentials there.
//! A chart's Secrets, and those that it looks up, are in the namespaces that the sync deploys to.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::redaction::{Redactor, SecretValues};
use super::status::{Cause, SyncStatus};
use crate::cluster::{ApiError, Cluster, Detail, Resource};
use crate::manifest::parse_yaml;
use crate::object::Json;
use crate::ops::procedure::Memo;

const WITHOUT_HELM_RECORDS: &str = "owner!=helm";
/// A file in a Secret also has settings such as `info` and `error`, which would blank out an error's own words.
const MIN_SETTING_BYTES: usize = 6;

/// Reads each namespace's Secrets once.
#[derive(Default)]
pub struct SecretReader(Memo<SecretValues>);

impl SecretReader {
    /// No Secret is read for a sync whose causes quote no error.
    pub async fn redactor_for(&self, cluster: &Cluster, sync: &SyncStatus) -> Result<Redactor> {
        if !sync.causes.iter().any(Cause::quotes_error) {
            return Ok(Redactor::default());
        }
        let mut namespaces = sync.targets.clone();
        namespaces.insert(sync.name.namespace.clone());
        self.redactor_of(cluster, &namespaces).await
    }

    /// A redactor that knows the values of the Secrets in these namespaces.
    pub async fn redactor_of(
        &self,
        cluster: &Cluster,
        namespaces: &BTreeSet<String>,
    ) -> Result<Redactor> {
        let mut redactor = Redactor::default();
        for namespace in namespaces.iter().filter(|namespace| !namespace.is_empty()) {
            let values = self.0.get(namespace, read_values(cluster, namespace));
            redactor.secrets.push(values.await?);
        }
        Ok(redactor)
    }
}

async fn read_values(cluster: &Cluster, namespace: &str) -> Result<SecretValues> {
    let mut values = SecretValues::default();
    let visit = |secret: Json<'_>| {
        let data: Value = serde_json::from_str(secret.get("data").text()).unwrap_or_default();
        for (_key, encoded) in data.as_object().into_iter().flatten() {
            add_value(&mut values, encoded.as_str().unwrap_or_default());
        }
    };
    let secrets = Resource::of::<Secret>();
    let scope = Some(namespace);
    let listing =
        cluster.list_selected(&secrets, scope, WITHOUT_HELM_RECORDS, Detail::Whole, visit);
    match listing.await {
        // A user who may not read Secrets must still learn why a sync fails. What the error quotes stays hidden.
        Err(error) if !ApiError::of(&error).is_some_and(ApiError::is_forbidden) => Err(error),
        _ => Ok(values),
    }
}

/// Adds a value as it is stored and as it is used. If it is a file, the settings in it are added too.
fn add_value(values: &mut SecretValues, encoded: &str) {
    let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let Ok(text) = String::from_utf8(bytes) else {
        return;
    };
    values.insert(encoded);
    values.insert(&text);
    for setting in settings_in(&text) {
        if setting.len() >= MIN_SETTING_BYTES {
            values.insert(&setting);
        }
    }
}

/// The values in a YAML or JSON file, or else in lines of the form `KEY=VALUE` or `VALUE`.
fn settings_in(file: &str) -> Vec<String> {
    let mut settings = Vec::new();
    if let Ok(documents) = parse_yaml(file) {
        for node in &documents.nodes {
            let document = node.to_value();
            if document.is_object() {
                add_scalars(&mut settings, &document);
            }
        }
    }
    if settings.is_empty() {
        for line in file.lines() {
            let value = line.split_once('=').map_or(line, |(_key, value)| value);
            settings.push(value.trim().trim_matches(['"', '\'']).to_owned());
        }
    }
    settings
}

fn add_scalars(scalars: &mut Vec<String>, value: &Value) {
    match value {
        Value::String(text) => scalars.extend(text.lines().map(str::to_owned)),
        Value::Number(number) => scalars.push(number.to_string()),
        Value::Array(items) => {
            for item in items {
                add_scalars(scalars, item);
            }
        }
        Value::Object(members) => {
            for member in members.values() {
                add_scalars(scalars, member);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn a_value_is_found_in_a_file_of_each_kind() {
        for file in [
            "hunter2",
            "auth:\n  password: hunter2\nlevel: error\n",
            r#"{"auths": [{"password": "hunter2"}]}"#,
            "USER=a\npassword=\"hunter2\"\n",
        ] {
            let encoded = BASE64_STANDARD.encode(file);
            let mut values = SecretValues::default();
            add_value(&mut values, &encoded);
            let redactor = Redactor {
                secrets: vec![Rc::new(values)],
            };
            assert_eq!(
                redactor.safe_to_show(&format!("error: the password hunter2 or {encoded}")),
                "error: the password (hidden) or (hidden)",
                "{file}"
            );
        }
    }
}
