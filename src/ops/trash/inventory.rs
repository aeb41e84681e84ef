//! One reading of the cluster's volumes, for `trash` and `trash --empty`.

use anyhow::Result;

use crate::cluster::Cluster;
use crate::object::Json;
use crate::ops::storage::Volume;
use crate::rules::storage::record::Record;
use crate::rules::storage::{self, Volumes};
use crate::rules::trash::keeping::is_retained_by_others;

pub struct Inventory {
    pub selected: Vec<Volume>,
    /// A summary of every volume, enough to tell which of them share a folder.
    pub index: Volumes,
}

impl Inventory {
    pub async fn read(cluster: &Cluster, is_selected: impl Fn(Json<'_>) -> bool) -> Result<Self> {
        let mut index = Volumes::default();
        let visit = |volume: Json<'_>| {
            let name = volume.at("metadata.name").string();
            index.set(name.into(), Some(storage::Volume::of(volume)));
            is_selected(volume)
        };
        let selected = cluster.select_objects(None, visit).await?;
        Ok(Self { selected, index })
    }
}

/// Whether the volume's claim is in the namespace. `None` matches every namespace.
pub fn is_of_namespace(volume: Json<'_>, namespace: Option<&str>) -> bool {
    namespace.is_none_or(|namespace| volume.at("spec.claimRef.namespace").is(namespace))
}

/// Why the trash must not destroy the volume, or `None` if it may.
pub fn reason_to_stay(volume: &Volume) -> Option<String> {
    if let Err(unreadable) = volume.view(Record::read) {
        return Some(unreadable.to_string());
    }
    let reason = if volume.trash_record().is_none() {
        "it is not in the trash"
    } else if volume.view(is_retained_by_others) {
        "someone has asked for Retain since"
    } else if !volume.is_released() {
        "Kubernetes has not released it yet"
    } else {
        return None;
    };
    Some(reason.to_owned())
}
