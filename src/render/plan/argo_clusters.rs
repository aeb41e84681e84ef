//! The clusters that are registered with Argo CD by a Secret in Git. An `ApplicationSet`'s cluster generator picks from
//! these.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::gitops::{Metadata, flux, read_lenient};
use crate::manifest::Manifest;
use crate::manifest::unknown::is_unknown;
use crate::object::Kind;
use crate::repo::Tree;

const SECRET_TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";

/// The fields of a cluster's Secret that a generator can use. The credentials are left out.
#[derive(Default)]
pub struct ArgoCluster {
    /// The file that holds the Secret.
    pub file: PathBuf,
    pub name: String,
    pub server: String,
    pub project: String,
    pub metadata: Metadata,
}

/// Returns the clusters in the tree. If two have the same name, the one in the later file is used.
pub fn find_argo_clusters(tree: &Tree) -> Vec<ArgoCluster> {
    let mut by_name = BTreeMap::new();
    for (path, file) in tree.manifest_files() {
        if tree.is_in_chart(path) || !file.contains(SECRET_TYPE_LABEL) {
            continue;
        }
        for manifest in file.manifests() {
            if let Some(cluster) = cluster_of(manifest, path) {
                by_name.insert(cluster.name.clone(), cluster);
            }
        }
    }
    by_name.into_values().collect()
}

fn cluster_of(manifest: &Manifest, file: &Path) -> Option<ArgoCluster> {
    if manifest.identity.kind() != Kind::SECRET {
        return None;
    }
    let secret = manifest.to_value();
    let metadata: Metadata = read_lenient(&secret["metadata"]);
    if metadata.labels.get(SECRET_TYPE_LABEL)? != "cluster" {
        return None;
    }
    let data: flux::ConfigData = read_lenient(&secret);
    let server = value_at(&data, "server")?;
    if server.is_empty() || is_unknown(&server) {
        return None;
    }
    Some(ArgoCluster {
        file: file.to_owned(),
        name: value_at(&data, "name").unwrap_or_default(),
        server,
        project: value_at(&data, "project").unwrap_or_default(),
        metadata,
    })
}

fn value_at(secret: &flux::ConfigData, key: &str) -> Option<String> {
    if let Some(text) = secret.string_data.get(key) {
        return Some(text.clone());
    }
    let bytes = BASE64_STANDARD.decode(secret.data.get(key)?).ok()?;
    String::from_utf8(bytes).ok()
}
