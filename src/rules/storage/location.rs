//! Where a volume's data is, so that the trash can tell when two volumes share a folder on a node or a file server.
//!
//! A `StorageClass` can name a volume's folder after its claim, as with local-path's `pathPattern` or an NFS `subDir`.
//! A recreated claim then gets a new volume with the old folder, and deleting the old volume would delete the new one's
//! data.

use compact_str::{CompactString, format_compact};

use super::persistent_volume::{ClaimRef, scalar_text};
use crate::object::Json;

/// Every location that one volume may have. Drivers state it in several ways, and some hide it.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    candidates: Box<[Location]>,
    /// Whether a provisioner will give the same location to a new claim of the same name and class.
    pub follow_the_claim: bool,
}

#[derive(Clone, Debug)]
struct Location {
    store: Store,
    /// The parts are joined by `/`. A longer path with the same start lies inside this one.
    path: CompactString,
}

/// What a path is relative to.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Store {
    /// The file system of one node, or of any node if the volume is not tied to one.
    Node(Option<NodeLabel>),
    /// The path starts with the name of an NFS or SMB server.
    FileServer,
    /// The path is a handle, or part of one, of the CSI driver with this name.
    Driver(CompactString),
    /// The volume does not show its folder, so the path is the volume's class and claim.
    Hidden,
}

/// The one label by which a volume's `nodeAffinity` selects a node.
#[derive(Clone, Debug, PartialEq, Eq)]
struct NodeLabel {
    key: CompactString,
    value: CompactString,
}

impl Locations {
    pub fn of(volume: Json<'_>) -> Self {
        let spec = volume.get("spec");
        let mut candidates = Vec::new();
        for source in ["hostPath", "local"] {
            if let Some(path) = spec.get(source).get("path").as_str() {
                candidates.push(Location::new(Store::Node(NodeLabel::of(volume)), &path));
            }
        }
        if let Some(server) = spec.at("nfs.server").as_str() {
            let path = spec.at("nfs.path").string();
            candidates.push(Location::on_server(&[&server, &path]));
        }
        if spec.get("csi").is_present() {
            candidates.extend(CsiVolume::of(volume).locations());
        }

        let annotations = volume.at("metadata.annotations");
        let is_provisioned = annotations
            .get("pv.kubernetes.io/provisioned-by")
            .is_present();
        let is_reusable = |location: &Location| location.is_reusable(volume);
        Self {
            follow_the_claim: is_provisioned && candidates.iter().any(is_reusable),
            candidates: candidates.into(),
        }
    }

    /// Whether `other` may be at the same location, or inside it. A volume that is a parent folder
    /// does not count: an NFS provisioner mounts the whole export, and deletes folders in it.
    pub fn may_contain(&self, other: &Self) -> bool {
        self.candidates.iter().any(|outer| {
            let mut inners = other.candidates.iter();
            inners.any(|inner| outer.may_contain(inner))
        })
    }
}

impl Location {
    fn new(store: Store, path: &str) -> Self {
        let parts: Vec<&str> = path
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        Self {
            store,
            path: parts.join("/").into(),
        }
    }

    fn on_server(parts: &[&str]) -> Self {
        Self::new(Store::FileServer, &parts.join("/"))
    }

    fn may_contain(&self, inner: &Self) -> bool {
        let Some(rest) = inner.path.strip_prefix(self.path.as_str()) else {
            return false;
        };
        let is_inside = rest.is_empty() || rest.starts_with('/') || self.path.is_empty();
        is_inside && self.store.may_be(&inner.store)
    }

    /// Whether a new volume for a claim of the same name would get this same path.
    fn is_reusable(&self, volume: Json<'_>) -> bool {
        let Some(claim) = ClaimRef::of(volume) else {
            return false;
        };
        let volume_name = volume.at("metadata.name").string();
        if self.path.contains(&*volume_name) || self.path.contains(&claim.uid) {
            return false;
        }
        match self.store {
            Store::Node(_) | Store::FileServer => true,
            // Most handles are random ids, which differ from volume to volume.
            Store::Driver(_) => has_word(&self.path, &claim.name),
            Store::Hidden => false,
        }
    }
}

impl Store {
    fn may_be(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Node(Some(ours)), Self::Node(Some(theirs))) => {
                ours.key != theirs.key || ours.value == theirs.value
            }
            (Self::Node(_), Self::Node(_)) => true,
            _ => self == other,
        }
    }
}

impl NodeLabel {
    /// Returns `None` for an affinity with alternatives, which then counts as any node.
    fn of(volume: Json<'_>) -> Option<Self> {
        let term = only_item(volume.at("spec.nodeAffinity.required.nodeSelectorTerms"))?;
        let requirement = only_item(term.get("matchExpressions"))?;
        let value = only_item(requirement.get("values"))?;
        requirement.get("operator").is("In").then(|| Self {
            key: scalar_text(requirement.get("key")),
            value: scalar_text(value),
        })
    }
}

fn only_item(list: Json<'_>) -> Option<Json<'_>> {
    let mut items = list.items();
    let first = items.next()?;
    items.next().is_none().then_some(first)
}

struct CsiVolume<'a> {
    volume: Json<'a>,
    driver: CompactString,
    handle: CompactString,
}

impl<'a> CsiVolume<'a> {
    fn of(volume: Json<'a>) -> Self {
        Self {
            volume,
            driver: scalar_text(volume.at("spec.csi.driver")),
            handle: scalar_text(volume.at("spec.csi.volumeHandle")),
        }
    }

    /// The locations that this volume may have. The handle is always one, since equal handles mean the same storage.
    /// Some drivers can also give one folder two different handles, so their folder is added.
    fn locations(&self) -> Vec<Location> {
        let mut locations = vec![self.of_driver(&self.handle)];
        match self.driver.as_str() {
            // The handle is SERVER#SHARE#FOLDER#VOLUME#ON-DELETE.
            "nfs.csi.k8s.io" => {
                locations.push(Location::on_server(&[&self.leading_fields(3)]));
                locations.extend(self.by_attributes(&["server", "share"]));
            }
            // The handle is SERVER/SHARE#FOLDER#VOLUME#ON-DELETE.
            "smb.csi.k8s.io" => {
                locations.push(Location::on_server(&[&self.leading_fields(2)]));
                locations.extend(self.by_attributes(&["source"]));
            }
            // The handle starts with RESOURCE-GROUP#ACCOUNT#SHARE.
            "file.csi.azure.com" => locations.push(self.of_driver(&self.leading_fields(3))),
            // The handle names an access point, and does not reveal its folder.
            "efs.csi.aws.com" => locations.extend(self.hidden()),
            _ => locations.extend(self.of_unknown_driver()),
        }
        locations
    }

    fn of_driver(&self, path: &str) -> Location {
        Location::new(Store::Driver(self.driver.clone()), path)
    }

    /// The first `count` fields of a `#`-separated handle, joined as a path.
    fn leading_fields(&self, count: usize) -> String {
        let fields: Vec<&str> = self.handle.split('#').take(count).collect();
        fields.join("/")
    }

    /// The location that the volume attributes give. The driver mounts that, so a static volume can have any handle.
    fn by_attributes(&self, share_keys: &[&str]) -> Option<Location> {
        let share: Option<Vec<CompactString>> =
            share_keys.iter().map(|key| self.attribute(key)).collect();
        let folder = self.attribute("subDir").unwrap_or_default();
        Some(Location::on_server(&[&share?.join("/"), &folder]))
    }

    /// Looks up a volume attribute. Keys are case-insensitive, as in the NFS and SMB drivers.
    fn attribute(&self, wanted: &str) -> Option<CompactString> {
        let mut attributes = self.volume.at("spec.csi.volumeAttributes").members();
        let (_, value) = attributes.find(|(key, _)| key.eq_ignore_ascii_case(wanted))?;
        Some(scalar_text(value))
    }

    fn hidden(&self) -> Option<Location> {
        let claim = ClaimRef::of(self.volume)?;
        let class = self.volume.at("spec.storageClassName").string();
        let path = format_compact!("{class}/{claim}");
        Some(Location::new(Store::Hidden, &path))
    }

    /// Guesses the location from a handle that contains the volume's name, which a driver may have added only to make
    /// the handle unique.
    fn of_unknown_driver(&self) -> Option<Location> {
        let volume_name = self.volume.at("metadata.name").string();
        if !has_word(&self.handle, &volume_name) {
            return None;
        }
        let without_name = self.handle.replace(&*volume_name, "");
        let claim_name = self.volume.at("spec.claimRef.name").string();
        if has_word(&without_name, &claim_name) {
            return Some(self.of_driver(&without_name));
        }
        // GCE PD, Azure Disk, Longhorn and many others name the disk itself after the volume. The
        // rest of such a handle is the same for all their volumes, and says nothing.
        let last_part = self.handle.rsplit('/').next();
        if last_part == Some(&*volume_name) {
            return None;
        }
        self.hidden()
    }
}

/// Whether `text` has `word` in it, with no letter or digit on either side.
fn has_word(text: &str, word: &str) -> bool {
    let is_whole = |(start, _): (usize, &str)| {
        let before = &text[..start];
        let after = &text[start + word.len()..];
        !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
    };
    !word.is_empty() && text.match_indices(word).any(is_whole)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    /// A provisioned volume of the claim shop/db. `VOLUME` in its source stands for its own name.
    fn provisioned(name: &str, source: &Value) -> Locations {
        let mut volume = json!({
            "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": "a"}},
            "spec": {
                "storageClassName": "std",
                "claimRef": {"namespace": "shop", "name": "db", "uid": format!("uid-of-{name}")},
            },
        });
        json_patch::merge(&mut volume["spec"], source);
        Locations::of(parse(volume.to_string().replace("VOLUME", name)))
    }

    fn csi(driver: &str, handle: &str) -> Value {
        json!({"csi": {"driver": driver, "volumeHandle": handle}})
    }

    fn host_path(path: &str) -> Value {
        json!({"hostPath": {"path": path}})
    }

    fn nfs(path: &str) -> Value {
        json!({"nfs": {"server": "nas", "path": path}})
    }

    fn on_node(node: &str) -> Value {
        let requirement = json!({"key": "hostname", "operator": "In", "values": [node]});
        let terms = json!([{"matchExpressions": [requirement]}]);
        json!({"local": {"path": "/data/db"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})
    }

    fn contains(outer: &Value, inner: &Value) -> bool {
        provisioned("pvc-1", outer).may_contain(&provisioned("pvc-2", inner))
    }

    #[test]
    fn a_folder_that_is_named_after_the_claim_is_shared_with_its_next_volume() {
        for source in [
            host_path("/opt/local-path/shop/db"),
            on_node("a"),
            nfs("/export/shop-db"),
            csi("nfs.csi.k8s.io", "nas#export#shop/db#VOLUME#"),
            csi("smb.csi.k8s.io", "nas/share#shop/db#VOLUME#"),
            csi("file.csi.azure.com", "group#account#shop-db##VOLUME#shop"),
            csi("org.democratic-csi.nfs", "shop-db"),
            csi("other.example.com", "nas:/shop/db:VOLUME"),
        ] {
            assert!(contains(&source, &source), "{source}");
            assert!(provisioned("pvc-1", &source).follow_the_claim, "{source}");
        }
    }

    #[test]
    fn storage_that_is_named_after_the_volume_is_its_own() {
        for source in [
            host_path("/opt/local-path/VOLUME_shop_db"),
            nfs("/export/shop-db-VOLUME"),
            csi("nfs.csi.k8s.io", "nas#export#VOLUME##"),
            csi("smb.csi.k8s.io", "nas/share#VOLUME##"),
            csi("file.csi.azure.com", "group#account#VOLUME###shop"),
            csi("pd.csi.storage.gke.io", "projects/p/zones/z/disks/VOLUME"),
            csi("driver.longhorn.io", "VOLUME"),
        ] {
            assert!(!contains(&source, &source), "{source}");
            assert!(!provisioned("pvc-1", &source).follow_the_claim, "{source}");
        }
        let first_disk = csi("ebs.csi.aws.com", "vol-0db1");
        assert!(!contains(&first_disk, &csi("ebs.csi.aws.com", "vol-0db12")));
        assert!(!provisioned("pvc-1", &first_disk).follow_the_claim);
    }

    #[test]
    fn a_hidden_folder_is_shared_only_with_a_volume_of_the_same_class_and_claim() {
        for source in [
            csi("efs.csi.aws.com", "fs-1::fsap-VOLUME"),
            csi("other.example.com", "nas#VOLUME#fixed"),
        ] {
            let mut of_another_claim = source.clone();
            of_another_claim["claimRef"] = json!({"name": "logs"});
            assert!(contains(&source, &source), "{source}");
            assert!(!contains(&source, &of_another_claim), "{source}");
        }
    }

    #[test]
    fn a_folder_contains_its_subfolders_and_not_its_parent_or_its_neighbours() {
        assert!(contains(&nfs("/export/db/"), &nfs("/export//db/wal")));
        assert!(!contains(&nfs("/export/db"), &nfs("/export")));
        assert!(!contains(&nfs("/export/db"), &nfs("/export/db2")));
        assert!(!contains(&on_node("a"), &on_node("b")));
        assert!(contains(&on_node("a"), &host_path("/data/db")));
    }

    #[test]
    fn one_nfs_folder_is_known_however_it_is_mounted() {
        let dynamic = csi("nfs.csi.k8s.io", "nas#export#shop/db#VOLUME#");
        let mut by_attributes = csi("nfs.csi.k8s.io", "any-text");
        by_attributes["csi"]["volumeAttributes"] =
            json!({"server": "nas", "share": "/export/shop", "subdir": "db"});

        assert!(contains(&dynamic, &nfs("/export/shop/db")));
        assert!(contains(&dynamic, &by_attributes));
    }
}
