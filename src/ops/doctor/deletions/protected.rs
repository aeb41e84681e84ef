//! Finds the objects whose delete the installed policy refuses, and for which users, for `doctor`'s check of deletions.
//! The engine decides that from the same facts that the webhook has.

use std::fmt;

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;

use super::guard::Guard;
use crate::cluster::{Cluster, Detail, Resource, SelectorLabels, ServedKind};
use crate::engine::{Action, ForeseenLoss};
use crate::model::Sender;
use crate::object::text::object_name;
use crate::object::{Json, Kind};
use crate::ops::scan::inventory::Inventory;
use crate::policy::Policy;
use crate::rules::loss::deleter;

/// The API server itself forbids the delete of these namespaces.
const PERMANENT_NAMESPACES: [&str; 3] = ["default", "kube-public", "kube-system"];

#[derive(Default)]
pub struct Survey {
    /// The kinds whose objects can hold data.
    pub data_kinds: Vec<ServedKind>,
    pub protected: Vec<ProtectedObject>,
    pub tool_accounts: Vec<ToolAccount>,
    /// The objects that the policy would protect, in namespaces that the chart leaves out of every webhook.
    pub left_out: Vec<String>,
    /// One error for each API or kind that could not be read.
    pub errors: Vec<String>,
}

pub struct ProtectedObject {
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub labels: SelectorLabels,
    /// Whether the rules and selectors of any of the guard's webhooks match its delete.
    pub is_sent_to_guard: bool,
    /// Whether the policy refuses the delete to the user who runs `doctor`.
    pub is_refused_to_user: bool,
    /// Whether the policy refuses the delete to the service accounts of GitOps tools.
    pub is_refused_to_tools: bool,
}

/// A service account that the policy knows as a GitOps tool's.
pub struct ToolAccount {
    pub namespace: String,
    pub name: String,
}

impl ToolAccount {
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    /// The API server gives a service account these groups, also when it is impersonated.
    fn as_sender(&self) -> Sender<'static> {
        Sender {
            user: self.user().into(),
            groups: vec![
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{}", self.namespace).into(),
                "system:authenticated".into(),
            ],
            ..Sender::default()
        }
    }
}

impl fmt::Display for ProtectedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object_name(
            &self.resource.kind_name,
            &self.namespace,
            &self.name,
        ))
    }
}

/// Asks the engine about each object.
struct Judge<'a> {
    guard: Guard<'a>,
    inventory: Inventory<'a>,
    user: Sender<'static>,
    /// One of the GitOps tools' accounts. The engine gives them all the same answer.
    tool: Option<Sender<'static>>,
}

impl Survey {
    /// Lists the kinds that hold data or own claims. An object of another kind that is only annotated as protected is
    /// missed, since finding it would mean listing every kind, as `scan` does.
    pub async fn read(cluster: &Cluster, guard: Guard<'_>) -> Result<Self> {
        let discovery = cluster.discovery().await?;
        let mut inventory = Inventory::read(cluster, guard.policy, None, &discovery.kinds).await;
        // An incomplete inventory is an error, since the engine would then predict refusals that the webhook rightly
        // does not give.
        if let Some(error) = inventory.errors.drain(..).next() {
            return Err(error);
        }

        let mut survey = Self {
            errors: discovery
                .errors
                .iter()
                .map(|error| format!("{error:#}"))
                .collect(),
            tool_accounts: find_tool_accounts(cluster, guard.policy).await?,
            ..Self::default()
        };
        let judge = Judge {
            guard,
            inventory,
            user: cluster.own_user().await?,
            tool: survey.tool_accounts.first().map(ToolAccount::as_sender),
        };
        for kind in discovery.kinds {
            if !judge.inventory.may_lose_data(&kind) {
                continue;
            }
            let add = |object: Json<'_>| survey.add(&judge, &kind, object);
            if let Err(error) = cluster.list(&kind.resource, None, Detail::Whole, add).await {
                survey.errors.push(format!("{error:#}"));
            }
            if judge.inventory.is_data_kind(&kind) {
                survey.data_kinds.push(kind);
            }
        }
        Ok(survey)
    }

    fn add(&mut self, judge: &Judge<'_>, kind: &ServedKind, object: Json<'_>) {
        let Some(protected) = judge.protected_object(kind, object) else {
            return;
        };
        let is_namespace = kind.resource.kind() == Kind::NAMESPACE;
        if is_namespace && PERMANENT_NAMESPACES.contains(&protected.name.as_str()) {
            return;
        }
        let namespace = if is_namespace {
            &protected.name
        } else {
            &protected.namespace
        };
        let mut webhooks = judge.guard.installation.webhooks.iter();
        if webhooks.all(|webhook| webhook.skips_namespace(namespace)) {
            self.left_out.push(protected.to_string());
        } else {
            self.protected.push(protected);
        }
    }
}

impl Judge<'_> {
    fn protected_object(&self, served: &ServedKind, object: Json<'_>) -> Option<ProtectedObject> {
        let kind = served.resource.kind();
        let is_refused_to =
            |sender: &Sender<'_>| is_refused(self.inventory.foresee_delete(sender, kind, object));
        let is_refused_to_user = is_refused_to(&self.user);
        let is_refused_to_tools = self.tool.as_ref().is_some_and(is_refused_to);

        // The tool that syncs the object may have no account in this cluster. The object is protected all the same.
        let metadata = object.get("metadata");
        let is_refused_to_its_tool = self.inventory.synced(kind, metadata).is_some()
            && is_refused(self.inventory.foresee_prune(kind, object));
        if !is_refused_to_user && !is_refused_to_tools && !is_refused_to_its_tool {
            return None;
        }

        let labels = self.inventory.selector_labels(&served.resource, metadata);
        Some(ProtectedObject {
            resource: served.resource.clone(),
            namespace: metadata.get("namespace").string().into_owned(),
            name: metadata.get("name").string().into_owned(),
            uid: metadata.get("uid").string().into_owned(),
            is_sent_to_guard: self.guard.installation.is_sent_delete(served, &labels),
            labels,
            is_refused_to_user,
            is_refused_to_tools,
        })
    }
}

fn is_refused(loss: Option<ForeseenLoss>) -> bool {
    loss.is_some_and(|loss| loss.action == Some(Action::Denied))
}

async fn find_tool_accounts(cluster: &Cluster, policy: &Policy) -> Result<Vec<ToolAccount>> {
    let mut accounts = Vec::new();
    let add = |object: Json<'_>| {
        let account = ToolAccount {
            namespace: object.at("metadata.namespace").string().into_owned(),
            name: object.at("metadata.name").string().into_owned(),
        };
        if deleter::is_gitops_tool(policy, &account.as_sender()) {
            accounts.push(account);
        }
    };
    let resource = Resource::of::<ServiceAccount>();
    cluster.list(&resource, None, Detail::Metadata, add).await?;
    Ok(accounts)
}
