//! The clusters whose Secrets for Argo CD are in Git.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::gitops::argo::normalized;
use crate::gitops::{self, Metadata, flux};
use crate::manifest::Manifest;
use crate::manifest::unknown::is_unknown;
use crate::object::Kind;
use crate::repo::Tree;

const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

/// What a generator gets of a cluster's Secret, which leaves out its credentials.
#[derive(Default)]
pub struct Registered {
    pub file: PathBuf,
    pub name: String,
    pub server: String,
    pub project: String,
    pub metadata: Metadata,
}

/// Of two with one name, the later counts.
pub fn all_in(tree: &Tree) -> Vec<Registered> {
    let mut all = BTreeMap::new();
    for (path, file) in tree
        .manifest_files()
        .filter(|(path, it)| !tree.is_in_chart(path) && it.contains(SECRET_TYPE))
    {
        for secret in file
            .manifests()
            .iter()
            .filter(|it| it.identity.kind() == Kind::SECRET)
            .map(Manifest::to_value)
        {
            let (metadata, data): (Metadata, flux::Data) =
                (gitops::read(&secret["metadata"]), gitops::read(&secret));
            let decoded =
                |key| String::from_utf8(BASE64_STANDARD.decode(data.data.get(key)?).ok()?).ok();
            let [name, server, project] = ["name", "server", "project"].map(|key| {
                data.string_data
                    .get(key)
                    .cloned()
                    .or_else(|| decoded(key))
                    .unwrap_or_default()
            });
            let is_cluster = metadata
                .labels
                .get(SECRET_TYPE)
                .is_some_and(|it| it == "cluster");
            if is_cluster && !server.is_empty() && !is_unknown(&server) {
                all.insert(
                    name.clone(),
                    Registered {
                        file: path.to_owned(),
                        name,
                        server,
                        project,
                        metadata,
                    },
                );
            }
        }
    }
    all.into_values().collect()
}

impl Registered {
    pub fn parameters(&self) -> Value {
        let Self {
            name,
            server,
            project,
            metadata,
            ..
        } = self;
        let metadata = json!({"labels": metadata.labels, "annotations": metadata.annotations});
        json!({"name": name, "nameNormalized": normalized(name), "server": server, "project": project, "metadata": metadata})
    }
}
