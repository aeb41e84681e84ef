//! The class that a claim has in the cluster when its manifest names none.
//!
//! The API server gives such a claim the default `StorageClass`, and that cannot be changed afterwards. So a manifest
//! that later names any other class is refused, although the two manifests differ only by an added field.

use serde_json::{Value, json};

use super::declared::DeclaredObject;
use crate::object::Kind;

pub const FIELD: &str = "spec.storageClassName";

/// The end of the annotations that make a `StorageClass` the default.
pub const DEFAULT_CLASS_WORD: &str = "is-default-class";
const DEFAULT_CLASS_KEYS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];
/// A claim with this older annotation has a class already, and gets no default.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// What a finding shows as the live value if Git does not have the default class.
const UNNAMED_DEFAULT: &str = "(the default StorageClass)";

pub const DOUBTFUL_REMEDY: &str = "This is accepted only if the PVC already has this StorageClass, or has none. Git does \
                                   not show the cluster's default, so look it up with `kubectl get pvc`";

/// What the repository shows of one cluster's storage classes.
#[derive(Default)]
pub struct ClassesInGit {
    /// The names of the classes that the base makes the default.
    pub defaults: Vec<String>,
    /// Whether Git has the class that the claim now names.
    pub has_named_class: bool,
}

/// The class that the cluster has given a claim.
#[derive(PartialEq, Eq)]
pub enum AssignedClass {
    Named(String),
    /// The default class is not in Git, but Git shows that the claim's new class is not it.
    Another,
    Unknown,
}

pub fn is_default_class(class: &Value) -> bool {
    let annotations = &class["metadata"]["annotations"];
    DEFAULT_CLASS_KEYS
        .iter()
        .any(|key| annotations[key] == "true")
}

/// Returns the class that `new` names, if it is a claim and `old` named none.
pub fn gained_class<'a>(old: DeclaredObject<'_>, new: DeclaredObject<'a>) -> Option<&'a str> {
    let had_class = !old.manifest["spec"]["storageClassName"].is_null()
        || !old.manifest["metadata"]["annotations"][CLASS_ANNOTATION].is_null();
    if new.kind != Kind::CLAIM || had_class {
        return None;
    }
    new.manifest["spec"]["storageClassName"].as_str()
}

impl AssignedClass {
    /// Works out the class of the claim `old`, whose manifest gains the class `gained`.
    pub fn of(old: DeclaredObject<'_>, gained: &str, classes: &ClassesInGit) -> Self {
        // Of several defaults, a claim gets the one that was created last, which Git does not show.
        if classes.defaults.iter().any(|name| name == gained) {
            return Self::Named(gained.to_owned());
        }
        if let Some(default) = classes.defaults.first() {
            return Self::Named(default.clone());
        }
        // A claim that chooses its own volume can be bound in a cluster that has no default class.
        let spec = &old.manifest["spec"];
        let chooses_volume = !spec["volumeName"].is_null() || !spec["selector"].is_null();
        if classes.has_named_class && !chooses_volume {
            return Self::Another;
        }
        Self::Unknown
    }

    /// Makes the claim's earlier manifest look like the live claim.
    pub fn add_to(&self, claim: &mut Value) {
        let name = match self {
            Self::Named(name) => name,
            Self::Another | Self::Unknown => UNNAMED_DEFAULT,
        };
        json_patch::merge(claim, &json!({"spec": {"storageClassName": name}}));
    }
}
