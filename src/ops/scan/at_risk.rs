//! `scan`'s list of the data that a GitOps tool could delete, with what the guard would say to each delete.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::inventory::Inventory;
use super::policy::PolicySource;
use crate::cluster::ServedKind;
use crate::engine::Action;
use crate::gitops::opts_out_of_pruning;
use crate::object::text::{object_name, shell_word};
use crate::object::{Json, Kind};
use crate::output::{BAD, DOUBTFUL, GOOD};
use crate::policy::DELETIONS_KEY;

/// A synced object whose delete would destroy data.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AtRisk {
    /// What syncs the object. The report groups by it, so it is not repeated for each object.
    #[serde(skip)]
    pub owner: Option<String>,
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    destroys: String,
    protection: Protection,
    /// Whether the GitOps tool's own annotation exempts the object from pruning. A forced sync still deletes it.
    prune_disabled: bool,
}

/// What the guard does with a GitOps tool's delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Protection {
    Protected,
    Warned,
    Allowed,
    /// The guard is not sent the delete, or its policy does not apply to the object or to the sender.
    Ignored,
    NoGuard,
    /// The installed policy cannot be read, or the volumes, claims or namespaces that the answer depends on.
    Unknown,
}

impl Protection {
    fn of(action: Option<Action>) -> Self {
        match action {
            None => Self::Ignored,
            Some(Action::Denied) => Self::Protected,
            Some(Action::Allowed) => Self::Allowed,
            Some(_) => Self::Warned,
        }
    }
}

impl AtRisk {
    /// Gives `None` if no GitOps tool syncs the object, or it holds no data.
    pub fn assess(
        inventory: &Inventory<'_>,
        source: &PolicySource,
        served: &ServedKind,
        object: Json<'_>,
    ) -> Option<Self> {
        let resource = &served.resource;
        let kind = resource.kind();
        let metadata = object.get("metadata");
        let synced = inventory.synced(kind, metadata)?;
        let loss = inventory.foresee_prune(kind, object)?;

        let labels = inventory.selector_labels(resource, metadata);
        let protection = match source {
            PolicySource::NoGuard => Protection::NoGuard,
            PolicySource::Unreadable => Protection::Unknown,
            _ if !inventory.errors.is_empty() => Protection::Unknown,
            PolicySource::Installed(guard) if !guard.is_sent_delete(served, &labels) => {
                Protection::Ignored
            }
            PolicySource::Installed(_) | PolicySource::Flag => Protection::of(loss.action),
        };
        Some(Self {
            owner: synced.owner,
            api_version: resource.api_version.clone(),
            kind: kind.name.to_owned(),
            namespace: metadata.get("namespace").string().into_owned(),
            name: metadata.get("name").string().into_owned(),
            destroys: loss.destroys,
            protection,
            prune_disabled: opts_out_of_pruning(metadata),
        })
    }

    fn kind(&self) -> Kind<'_> {
        let (kind, _version) = Kind::with_version(&self.api_version, &self.kind);
        kind
    }

    /// The object's name, if it is a CRD.
    pub fn crd_name(&self) -> Option<&str> {
        if self.kind() == Kind::CRD {
            Some(&self.name)
        } else {
            None
        }
    }

    /// The object as kubectl takes it, such as `persistentvolumeclaim/db`.
    fn kubectl_argument(&self) -> String {
        let kind = self.kind().to_string().to_lowercase();
        format!("{}/{}", shell_word(&kind), shell_word(&self.name))
    }
}

impl fmt::Display for AtRisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = object_name(&self.kind, &self.namespace, &self.name);
        writeln!(f, "  {object}: a delete destroys {}", self.destroys)?;

        let (style, verdict, reason) = match self.protection {
            Protection::Protected => (GOOD, "protected", "the guard refuses the delete"),
            Protection::Warned => (BAD, "not protected", "the guard only warns of the delete"),
            Protection::Allowed => (BAD, "not protected", "the delete is explicitly allowed"),
            Protection::NoGuard => (BAD, "not protected", "no guard is installed"),
            Protection::Unknown => (
                DOUBTFUL,
                "not known",
                "scan could not read the guard's configuration, or the objects that the answer depends on",
            ),
            Protection::Ignored => (
                BAD,
                "not protected",
                "the guard lets the delete pass, because no GitOps tool that it knows wrote the object, or its \
                 settings exclude it",
            ),
        };
        write!(f, "    {style}{verdict}{style:#}: {reason}")?;
        if self.prune_disabled {
            write!(f, "; an annotation tells its GitOps tool not to prune it")?;
        }
        writeln!(f)
    }
}

/// The shell command after which the guard refuses none of these deletes. Gives `None` if it refuses none now.
pub fn allow_command(objects: &[AtRisk]) -> Option<String> {
    let mut by_namespace = BTreeMap::<&str, Vec<String>>::new();
    for object in objects {
        if object.protection == Protection::Protected {
            let arguments = by_namespace.entry(&object.namespace).or_default();
            arguments.push(object.kubectl_argument());
        }
    }
    // kubectl ignores `-n` for a cluster-scoped object, so those can join the command for any namespace.
    if by_namespace.len() > 1
        && let Some(cluster_scoped) = by_namespace.remove("")
        && let Some(first) = by_namespace.values_mut().next()
    {
        first.extend(cluster_scoped);
    }
    if by_namespace.is_empty() {
        return None;
    }
    let commands: Vec<String> = by_namespace
        .iter()
        .map(|(namespace, arguments)| annotate_command(namespace, arguments))
        .collect();
    Some(commands.join(" && "))
}

/// The objects may still be in Git, and Flux removes at its next sync whatever kubectl has added under its own name. It
/// leaves this field manager alone, and to the other tools the name means nothing.
const FIELD_MANAGER_FLAG: &str = "--field-manager=flux-client-side-apply";

fn annotate_command(namespace: &str, objects: &[String]) -> String {
    let namespace_flag = if namespace.is_empty() {
        String::new()
    } else {
        format!(" -n {}", shell_word(namespace))
    };
    let objects = objects.join(" ");
    format!(
        "kubectl annotate{namespace_flag} {objects} {DELETIONS_KEY}=allow --overwrite {FIELD_MANAGER_FLAG}"
    )
}
