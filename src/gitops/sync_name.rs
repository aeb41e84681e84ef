//! Names one thing that can get stuck, as `gitops-guard mend` takes it. The guard's advice, `stuck` and `mend` share
//! it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::object::Json;
use crate::object::text::{object_name, shell_word};

/// Argo CD's marks on an object name no namespace for an Application that is in Argo CD's own, which is usually this.
pub const USUAL_ARGO_NAMESPACE: &str = "argocd";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SyncKind {
    Kustomization,
    HelmRelease,
    Application,
    /// A release that Helm's own command manages.
    Release,
    /// A namespace that is being deleted.
    Namespace,
}

impl SyncKind {
    pub const ALL: [Self; 5] = [
        Self::Kustomization,
        Self::HelmRelease,
        Self::Application,
        Self::Release,
        Self::Namespace,
    ];

    /// The kind as the command line has it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Kustomization => "kustomization",
            Self::HelmRelease => "helmrelease",
            Self::Application => "application",
            Self::Release => "release",
            Self::Namespace => "namespace",
        }
    }

    /// The kind as a message has it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Kustomization => "Kustomization",
            Self::HelmRelease => "HelmRelease",
            Self::Application => "Application",
            Self::Release => "Helm release",
            Self::Namespace => "Namespace",
        }
    }
}

impl FromStr for SyncKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "kustomization" | "ks" => Ok(Self::Kustomization),
            "helmrelease" | "hr" => Ok(Self::HelmRelease),
            "application" | "app" => Ok(Self::Application),
            "release" => Ok(Self::Release),
            "namespace" | "ns" => Ok(Self::Namespace),
            _ => Err(format!(
                "{text} is not kustomization, helmrelease, application, release or namespace"
            )),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SyncName {
    pub kind: SyncKind,
    /// Empty for a Namespace.
    pub namespace: String,
    pub name: String,
}

impl SyncName {
    pub fn new(kind: SyncKind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// The sync of the object with this metadata, from the labels and annotations that its tool has left on it.
    pub fn of_object(metadata: Json<'_>, argo_namespace: &str) -> Option<Self> {
        let labels = metadata.get("labels");
        let annotations = metadata.get("annotations");
        Self::from_keys(SyncKind::HelmRelease, labels, "helm.toolkit.fluxcd.io/")
            .or_else(|| {
                Self::from_keys(
                    SyncKind::Kustomization,
                    labels,
                    "kustomize.toolkit.fluxcd.io/",
                )
            })
            .or_else(|| Self::from_argo_marks(metadata, argo_namespace))
            .or_else(|| Self::from_keys(SyncKind::Release, annotations, "meta.helm.sh/release-"))
    }

    fn from_keys(kind: SyncKind, map: Json<'_>, prefix: &str) -> Option<Self> {
        let name = map.get(&format!("{prefix}name")).as_str()?;
        let namespace = map.get(&format!("{prefix}namespace")).as_str()?;
        Some(Self::new(kind, &namespace, &name))
    }

    /// Both of Argo CD's marks start with the Application's name, or with its namespace, an underscore and its name.
    fn from_argo_marks(metadata: Json<'_>, argo_namespace: &str) -> Option<Self> {
        let annotations = metadata.get("annotations");
        let tracking_id = annotations.get("argocd.argoproj.io/tracking-id").as_str();
        let label = metadata.get("labels").get("argocd.argoproj.io/instance");
        let mark = tracking_id.or(label.as_str())?;
        let instance = mark.split(':').next()?;
        let (namespace, name) = instance
            .split_once('_')
            .unwrap_or((argo_namespace, instance));
        Some(Self::new(SyncKind::Application, namespace, name))
    }

    /// The command that mends this sync, ready to be pasted.
    pub fn mend_command(&self) -> String {
        let kind = self.kind.word();
        let command = format!("gitops-guard mend {kind}/{}", shell_word(&self.name));
        if self.namespace.is_empty() {
            return command;
        }
        format!("{command} -n {}", shell_word(&self.namespace))
    }
}

impl fmt::Display for SyncName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        object_name(self.kind.title(), &self.namespace, &self.name).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    fn command_for(metadata: Value) -> Option<String> {
        SyncName::of_object(parse(metadata), "cd").map(|sync| sync.mend_command())
    }

    #[test]
    fn an_object_leads_to_the_command_for_its_sync() {
        let release =
            json!({"meta.helm.sh/release-name": "db", "meta.helm.sh/release-namespace": "shop"});
        let flux =
            json!({"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "ops"});
        let tracked = |id| json!({"annotations": {"argocd.argoproj.io/tracking-id": id}});
        for (metadata, arguments) in [
            (json!({"annotations": release}), "release/db -n shop"),
            (
                json!({"annotations": release, "labels": flux}),
                "helmrelease/db -n ops",
            ),
            (tracked("shop:/Service:a/b"), "application/shop -n cd"),
            (
                tracked("team_a;b:/Service:a/b"),
                "application/'a;b' -n team",
            ),
        ] {
            let expected = format!("gitops-guard mend {arguments}");
            assert_eq!(command_for(metadata), Some(expected));
        }
        assert_eq!(command_for(json!({})), None);
    }
}
