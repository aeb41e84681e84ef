//! What gets rendered, and the cluster that it goes to.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::file::File;
use super::job::Rendered;
use super::tree::{folder_of, shown};
use crate::check::marks::{Departure, Tool};
use crate::check::sync::Syncer;
use crate::check::values::{text, text_or};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RootKind {
    Kustomization,
    HelmRelease,
    Application,
    /// An `ApplicationSet` or a `ResourceSet`, which only a cluster can expand.
    Generator,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Declaration {
    Object(RootKind, Arc<Rendered>),
    /// A kustomization that nothing includes, by its file.
    Kustomization(PathBuf),
    /// A file that nothing includes. It is no root, but may declare roots or what they refer to.
    Plain(PathBuf),
}

impl RootKind {
    pub fn of(object: &Rendered) -> Option<Self> {
        match (&*object.identity.group, &*object.identity.kind) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Some(Self::Kustomization),
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Some(Self::HelmRelease),
            ("argoproj.io", "Application") => Some(Self::Application),
            ("argoproj.io", "ApplicationSet") | ("fluxcd.controlplane.io", "ResourceSet") => Some(Self::Generator),
            _ => None,
        }
    }
}

/// Whether the file may declare a root that reads other folders. It may be a template, so this goes by the text.
pub fn may_declare_folders(file: &File) -> bool {
    file.contains("kustomize.toolkit.fluxcd.io/v")
        || (file.contains("argoproj.io/v") && file.contains("Application"))
        || (file.contains("fluxcd.controlplane.io/v") && file.mentions("ResourceSet"))
}

impl Declaration {
    pub fn of(object: &Arc<Rendered>) -> Option<Self> {
        Some(Self::Object(RootKind::of(object)?, object.clone()))
    }

    pub fn kind(&self) -> Option<RootKind> {
        if let Self::Object(kind, _) = self { Some(*kind) } else { None }
    }

    /// Null unless it is an object.
    pub fn value(&self) -> &Value {
        if let Self::Object(_, object) = self { &object.value } else { &Value::Null }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Plain(_))
    }

    pub fn syncer(&self) -> Syncer {
        let tool = match self.kind() {
            Some(RootKind::Kustomization) => Tool::Flux,
            Some(RootKind::HelmRelease) => Tool::Helm,
            Some(RootKind::Application) => Tool::ArgoCd,
            Some(RootKind::Generator) | None => Tool::Unknown,
        };
        Syncer::new(tool, self.value())
    }

    pub fn deletes(&self, object: &Rendered, departure: Departure) -> bool {
        let is_left_by_helm = object.is_from_crds_folder && self.kind() == Some(RootKind::HelmRelease);
        !is_left_by_helm && self.syncer().deletes(&object.value, departure)
    }

    /// The cluster that its objects go to, when it is itself in `home`.
    pub fn target(&self, home: &Cluster) -> Cluster {
        let spec = &self.value()["spec"];
        let (destination, kube_config) = (&spec["destination"], &spec["kubeConfig"]);
        let secret = text_or(&kube_config["secretRef"]["name"], text(&kube_config["configMapRef"]["name"]));
        let remote = text_or(&destination["name"], text_or(&destination["server"], secret)).trim_end_matches('/');
        if matches!(remote, "" | IN_CLUSTER) || remote.starts_with("https://kubernetes.default") {
            return home.clone();
        }
        // The name of a kubeconfig means something only in the cluster that has it.
        let namespace = text(&self.value()["metadata"]["namespace"]);
        let name = if secret.is_empty() { remote.to_owned() } else { format!("{}:{namespace}/{secret}", home.label) };
        Cluster { name: format!("remote {name}").into(), label: name.into(), is_guess: false }
    }

    /// Names the Helm release, with all that makes helm-controller uninstall it when it changes.
    pub fn release(&self, chart: &str) -> Option<String> {
        let Self::Object(RootKind::HelmRelease, object) = self else { return None };
        let (namespace, name) = helm_release(object);
        let (own_namespace, own_name) = (&object.identity.namespace, &object.identity.name);
        let storage = text_or(&object.value["spec"]["storageNamespace"], own_namespace);
        let details = [
            Some(format!("chart {chart}")),
            ((own_namespace, own_name) != (&namespace, &name)).then(|| object.identity.to_string()),
            (storage != own_namespace).then(|| format!("stored in {storage}")),
        ];
        Some(format!("{namespace}/{name} ({})", details.into_iter().flatten().collect::<Vec<_>>().join(", ")))
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(_, object) => object.identity.fmt(f),
            Self::Kustomization(file) => write!(f, "kustomization {}", shown(folder_of(file))),
            Self::Plain(file) => file.display().fmt(f),
        }
    }
}

/// The namespace and name of a `HelmRelease`'s release.
pub fn helm_release(object: &Rendered) -> (String, String) {
    const MAX_NAME: usize = 53;
    let spec = &object.value["spec"];
    let name = match (text(&spec["releaseName"]), text(&spec["targetNamespace"])) {
        ("", "") => object.identity.name.clone(),
        ("", namespace) => format!("{namespace}-{}", object.identity.name),
        (name, _) => name.to_owned(),
    };
    let shortened = (name.len() > MAX_NAME)
        .then(|| format!("{}-{}", &name[..name.floor_char_boundary(MAX_NAME - 13)], &sha256(&name)[..12]));
    (text_or(&spec["targetNamespace"], &object.identity.namespace).to_owned(), shortened.unwrap_or(name))
}

pub fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
}

pub const IN_CLUSTER: &str = "in-cluster";

/// Git seldom says which cluster an entry is for, so each folder of entries counts as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub name: Arc<str>,
    /// What a person calls it. Folders with the same label are parts of one cluster, unless one is a guess.
    pub label: Arc<str>,
    /// For a kustomization that nothing places: the one beside it may be the overlay of another cluster.
    pub is_guess: bool,
}

impl Cluster {
    pub fn of_entry(file: &Path, is_kustomization: bool) -> Self {
        let folder = folder_of(file);
        let bootstrapped = folder.ends_with("flux-system").then(|| folder_of(folder));
        let named = bootstrapped.or_else(|| folder.ancestors().find(|folder| folder_of(folder).ends_with("clusters")));
        Self {
            name: shown(bootstrapped.unwrap_or(folder)).into(),
            label: named
                .filter(|folder| !folder.as_os_str().is_empty())
                .map_or(IN_CLUSTER.into(), |folder| shown(folder).into()),
            is_guess: is_kustomization && named.is_none(),
        }
    }

    pub fn is_one_with(&self, other: &Self) -> bool {
        self.name == other.name || (self.label == other.label && !self.is_guess && !other.is_guess)
    }
}
