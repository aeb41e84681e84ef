//! The type of an object. Rules, settings and commands choose their objects by it.

use std::fmt;

/// The groups that kube-apiserver serves under `.k8s.io`. Others there, such as the Gateway API's, are CRDs.
const BUILT_IN_K8S_IO_GROUPS: [&str; 19] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "lifecycle",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

/// The short names that kubectl knows for the kinds that the commands take, each with its kind.
const SHORT_NAMES: [(&str, &str); 15] = [
    ("cm", "ConfigMap"),
    ("crd", "CustomResourceDefinition"),
    ("crds", "CustomResourceDefinition"),
    ("deploy", "Deployment"),
    ("ds", "DaemonSet"),
    ("no", "Node"),
    ("pc", "PriorityClass"),
    ("po", "Pod"),
    ("pv", "PersistentVolume"),
    ("pvc", "PersistentVolumeClaim"),
    ("quota", "ResourceQuota"),
    ("rs", "ReplicaSet"),
    ("sc", "StorageClass"),
    ("sts", "StatefulSet"),
    ("svc", "Service"),
];

/// An object's group and kind, whatever its version. The core group is `""`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind<'a> {
    pub name: &'a str,
    pub group: &'a str,
}

impl<'a> Kind<'a> {
    pub const CLAIM: Kind<'static> = Kind::new("", "PersistentVolumeClaim");
    pub const CRD: Kind<'static> = Kind::new("apiextensions.k8s.io", "CustomResourceDefinition");
    pub const DEPLOYMENT: Kind<'static> = Kind::new("apps", "Deployment");
    pub const JOB: Kind<'static> = Kind::new("batch", "Job");
    pub const LEASE: Kind<'static> = Kind::new("coordination.k8s.io", "Lease");
    pub const NAMESPACE: Kind<'static> = Kind::new("", "Namespace");
    pub const POD: Kind<'static> = Kind::new("", "Pod");
    pub const SECRET: Kind<'static> = Kind::new("", "Secret");
    pub const SERVICE: Kind<'static> = Kind::new("", "Service");
    pub const STATEFUL_SET: Kind<'static> = Kind::new("apps", "StatefulSet");
    pub const VOLUME: Kind<'static> = Kind::new("", "PersistentVolume");

    pub const fn new(group: &'a str, name: &'a str) -> Self {
        Self { name, group }
    }

    /// The kind and the version that a manifest's `apiVersion` and `kind` name.
    pub fn with_version(api_version: &'a str, name: &'a str) -> (Self, &'a str) {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        (Self { name, group }, version)
    }

    pub fn is_claim_or_volume(self) -> bool {
        self == Kind::CLAIM || self == Kind::VOLUME
    }

    /// Whether kube-apiserver itself serves the group.
    pub fn is_built_in(self) -> bool {
        match self.group.strip_suffix(".k8s.io") {
            Some(prefix) => BUILT_IN_K8S_IO_GROUPS.contains(&prefix),
            // A CRD's group must contain a dot, which `apps` and `batch` do not.
            None => !self.group.contains('.'),
        }
    }

    /// Whether a user means this kind by `wanted`. As for kubectl, that is the kind, its plural or its short name, in
    /// any case, and perhaps followed by a dot and the group.
    pub fn is_called(self, wanted: &str) -> bool {
        let wanted = wanted.to_ascii_lowercase();
        let (name, group) = wanted.split_once('.').unwrap_or((&wanted, self.group));
        if group != self.group {
            return false;
        }
        let singular = self.name.to_ascii_lowercase();
        name == singular || name == plural_of(&singular) || SHORT_NAMES.contains(&(name, self.name))
    }
}

fn plural_of(singular: &str) -> String {
    if let Some(stem) = singular.strip_suffix('y') {
        format!("{stem}ies")
    } else if singular.ends_with('s') {
        format!("{singular}es")
    } else {
        format!("{singular}s")
    }
}

impl fmt::Display for Kind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            "" => f.write_str(self.name),
            group => write!(f, "{}.{group}", self.name),
        }
    }
}
