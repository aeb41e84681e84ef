//! What makes a root: an object of Flux's or Argo CD's, or a file that nothing includes.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::object::Object;
use crate::gitops::Reconciler;
use crate::repo::File;
use crate::repo::paths::{folder_of, shown};

#[derive(Clone, Debug, PartialEq)]
pub enum Declaration {
    Object(Reconciler, Arc<Object>),
    Kustomization(PathBuf),
    /// A chart that no root names, by its `Chart.yaml`.
    Chart(PathBuf, Variant),
    Plain(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Variant {
    /// Its own values, where it has no others.
    Only,
    /// Its own values, which may never have been meant to do by themselves.
    Bare,
    /// Those and a `values-NAME.yaml`.
    With(PathBuf),
}

/// Whether the file may declare a root that reads other folders. It may be a template, so this goes by the text.
pub fn may_declare_folders(file: &File) -> bool {
    file.contains("kustomize.toolkit.fluxcd.io/v")
        || (file.contains("argoproj.io/v") && file.contains("Application"))
        || (file.contains("fluxcd.controlplane.io/v") && file.mentions("ResourceSet"))
}

impl Declaration {
    pub fn of(object: &Arc<Object>) -> Option<Self> {
        let reconciler = match (&*object.identity.group, &*object.identity.kind) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Reconciler::Kustomization,
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Reconciler::HelmRelease,
            ("fluxcd.controlplane.io", "ResourceSet") => Reconciler::ResourceSet,
            ("argoproj.io", "Application") => Reconciler::Application,
            ("argoproj.io", "ApplicationSet") => Reconciler::ApplicationSet,
            _ => return None,
        };
        Some(Self::Object(reconciler, object.clone()))
    }

    pub fn reconciler(&self) -> Reconciler {
        if let Self::Object(reconciler, _) = self {
            *reconciler
        } else {
            Reconciler::Unknown
        }
    }

    pub fn object(&self) -> Option<&Object> {
        if let Self::Object(_, object) = self {
            Some(object)
        } else {
            None
        }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Plain(_))
    }

    /// What tells it from the others in its cluster. It is not fit for a message.
    pub fn key(&self) -> String {
        self.object()
            .map_or_else(|| self.to_string(), |object| object.identity.to_string())
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(_, object) => object.shown().fmt(f),
            Self::Kustomization(file) => write!(f, "kustomization {}", shown(folder_of(file))),
            Self::Chart(file, _) => write!(f, "chart {}", shown(folder_of(file))),
            Self::Plain(file) => file.display().fmt(f),
        }
    }
}
