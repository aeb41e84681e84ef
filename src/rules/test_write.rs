//! A write for the unit tests of rules and of the engine.

use serde_json::Value;

use super::storage::{Storage, Visibility};
use super::{Category, Check, Context, Facts, Run};
use crate::model::{Finding, Operation, Phase, Release, Scope, Sender, Write};
use crate::object::{Kind, patch};
use crate::policy::Policy;
use crate::testing::{apply_patch, parse};

#[derive(Clone)]
pub struct TestWrite {
    pub config: &'static str,
    pub kind: Kind<'static>,
    pub user: &'static str,
    pub field_manager: &'static str,
    pub dry_run: bool,
    pub release: Option<Release>,
    pub facts: Facts<'static>,
    /// Null for a create.
    pub live: Value,
    pub sent: Value,
}

impl TestWrite {
    /// Flux sends back `live`, with `edit` merged into it.
    pub fn new(kind: Kind<'static>, live: &Value, edit: &Value) -> Self {
        let mut sent = live.clone();
        json_patch::merge(&mut sent, edit);
        Self {
            config: "",
            kind,
            user: "system:serviceaccount:a:kustomize-controller",
            field_manager: "",
            dry_run: false,
            release: Some(Release(34)),
            facts: Facts {
                namespace_mode: None,
                namespace_deletions: None,
                labels_visibility: Visibility::Partial,
                storage: Storage::unconsulted(),
                category: Category::Ordinary,
                transition_rules: &[],
                transition_rules_are_stale: false,
                mutator_may_follow: false,
                feature_gates: None,
                now: None,
            },
            live: live.clone(),
            sent,
        }
    }

    /// Flux deletes `live`.
    pub fn delete(kind: Kind<'static>, live: &Value) -> Self {
        Self {
            sent: serde_json::json!({"kind": "DeleteOptions"}),
            ..Self::new(kind, live, live)
        }
    }

    pub fn on(self, release: Option<u16>) -> Self {
        Self {
            release: release.map(Release),
            ..self
        }
    }

    pub fn policy(&self) -> &'static Policy {
        Box::leak(Box::new(Policy::from_yaml(self.config).unwrap()))
    }

    pub fn write(&self) -> Write<'static> {
        let sender = Sender {
            user: self.user.into(),
            field_manager: self.field_manager.into(),
            groups: Vec::new(),
        };
        Write {
            operation: match (&self.live, self.sent["kind"].as_str()) {
                (Value::Null, _) => Operation::Create,
                (_, Some("DeleteOptions")) => Operation::Delete,
                _ => Operation::Update,
            },
            dry_run: self.dry_run,
            kind: self.kind,
            namespace: "shop",
            sender: Box::leak(Box::new(sender)),
            live: parse(&self.live),
            sent: parse(&self.sent),
            release: self.release,
        }
    }

    pub fn context(&self, phase: Phase) -> Context<'static> {
        let (policy, write) = (self.policy(), self.write());
        Context::new(
            policy,
            write,
            self.facts,
            phase,
            policy.managers.identify(write.sender),
        )
    }

    /// What one check finds by itself, as if an earlier one had made a repair.
    pub fn find(&self, check: &Check) -> Vec<Finding<'static>> {
        let Scope::Writes { phases, .. } = check.rules[0].scope else {
            panic!("no rule of the webhook")
        };
        let context = self.context(phases[0]);
        match check.run {
            Run::Find(find) => find(&context),
            Run::Precondition(verify) => verify(&context).unwrap_or_default(),
            Run::AfterRepair(find) => find(&context, &[]),
        }
    }

    /// The sent object, after the repairs of `findings`.
    pub fn repaired(&self, findings: &[Finding<'_>]) -> Value {
        let edits = findings.iter().flat_map(|finding| &finding.repair);
        apply_patch(&self.sent, &patch::build(parse(&self.sent), edits).unwrap())
    }
}
