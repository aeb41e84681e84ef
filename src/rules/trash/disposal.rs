//! How a volume leaves the trash, when its time is up or on `trash --empty`.
//!
//! The trash must never destroy data that would have survived without it. Without the trash, an old volume is deleted
//! before a recreated claim can get the same storage folder. With the trash, the old volume is deleted later, when that
//! folder may hold the new claim's data.

use crate::object::Json;
use crate::rules::storage::{Volume, Volumes};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disposal {
    /// The volume gets its reclaim policy back, and the storage driver deletes its data.
    Destroy,
    /// Only the `PersistentVolume` is deleted, under `Retain`. The data is deleted with the last volume that uses the
    /// folder.
    RemoveObject { shared_with: String },
}

/// Decides how the volume leaves the trash. `all` must be a fresh list of the cluster's volumes, since a volume that is
/// missing from it could lose its data.
pub fn disposal(volume: Json<'_>, all: &Volumes) -> Disposal {
    let name = volume.at("metadata.name").string();
    let locations = Volume::of(volume).locations;
    match all.sharing(&name, &locations).next() {
        Some((other_name, _)) => Disposal::RemoveObject {
            shared_with: other_name.to_owned(),
        },
        None => Disposal::Destroy,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::storage::record::superseding;
    use crate::testing::parse;

    fn volume(name: &str, folder: &str) -> Value {
        json!({
            "metadata": {"name": name},
            "spec": {"hostPath": {"path": folder}, "claimRef": {"uid": name}},
            "status": {"phase": "Released"},
        })
    }

    fn index(volumes: &[&Value]) -> Volumes {
        let mut all = Volumes::default();
        for volume in volumes {
            let name = volume["metadata"]["name"].as_str().unwrap();
            all.set(name.into(), Some(Volume::of(parse(volume))));
        }
        all
    }

    #[test]
    fn only_the_last_volume_of_a_folder_is_destroyed() {
        let mut old = volume("old", "/data/db");
        let new = volume("new", "/data/db");
        let other = volume("other", "/data/logs");

        let all = index(&[&old, &new, &other]);
        let shared_with = "new".to_owned();
        assert_eq!(
            disposal(parse(&old), &all),
            Disposal::RemoveObject { shared_with }
        );
        assert_eq!(disposal(parse(&other), &all), Disposal::Destroy);

        let mark = superseding(parse(&old));
        json_patch::merge(&mut old, &mark);
        let all = index(&[&old, &new, &other]);
        assert_eq!(disposal(parse(&new), &all), Disposal::Destroy);
    }
}
