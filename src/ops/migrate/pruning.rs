//! Stops `migrate` before its first write, where the schemas tell that a rewrite would drop a field.

use anyhow::{Result, bail};

use crate::cluster::{Cluster, Detail};
use crate::object::Json;
use crate::object::text::object_name;
use crate::ops::rewrite::resource_of_version;
use crate::rules::crd::{Definition, Route, Version};
use crate::schema::pruning::pruned_field;

const WAY_OUT: &str = "pass --allow-pruning to accept that loss";

pub async fn refuse_to_prune(
    cluster: &Cluster,
    crd: Definition<'_>,
    namespace: Option<&str>,
) -> Result<()> {
    let Some(route) = Route::of(crd) else {
        return Ok(());
    };
    if let Some(unreadable_field) = &route.unreadable_field {
        bail!(
            "{unreadable_field}. A rewrite would drop that field. Sync a CRD that serves the old version with its own \
             schema, or {WAY_OUT}"
        );
    }
    // A conversion webhook can move fields, so comparing schemas proves nothing. Only the dry run of each write shows
    // which fields survive.
    if crd.converts_by_webhook() {
        return Ok(());
    }
    for version in &route.versions_to_read {
        if let Some(example) = find_pruned_field(cluster, crd, *version, namespace).await? {
            let storage = crd.storage().name();
            bail!("{example}, which {storage} lacks. A rewrite would drop that field; {WAY_OUT}");
        }
    }
    Ok(())
}

/// Reads the objects through `version`, and describes the first field that the storage version's schema lacks.
async fn find_pruned_field(
    cluster: &Cluster,
    crd: Definition<'_>,
    version: Version<'_>,
    namespace: Option<&str>,
) -> Result<Option<String>> {
    let resource = resource_of_version(crd, version);
    let storage_schema = crd.storage().schema();
    let mut example = None;
    let inspect = |object: Json<'_>| {
        if example.is_none()
            && let Some(field) = pruned_field(object, storage_schema)
        {
            let namespace = object.at("metadata.namespace").string();
            let name = object.at("metadata.name").string();
            let object = object_name(&resource.kind_name, &namespace, &name);
            example = Some(format!("{object} has {field}"));
        }
    };
    cluster
        .list(&resource, namespace, Detail::Whole, inspect)
        .await?;
    Ok(example)
}
