//! The files in `tests/scenarios`, as types. `tests/scenarios/README.md` says what each key means.

use serde::Deserialize;
use serde_json::Value;

use super::expectation::Expectation;
use crate::support::{Actor, Verb, repository, yaml_documents};

/// Whether the guard is registered while a scenario is played.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Bare,
    Guarded,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    pub(super) story: String,
    since: Option<u32>,
    until: Option<u32>,
    /// Each is read as a [`ScenarioStep`] only when it is played, since its placeholders depend on the steps before.
    pub steps: Vec<Value>,
}

impl Scenario {
    /// Whether the scenario is meant for this minor version of Kubernetes.
    pub fn holds_on(&self, minor: u32) -> bool {
        self.since.is_none_or(|since| since <= minor)
            && self.until.is_none_or(|until| minor <= until)
    }
}

/// One call to the API server, and what is expected of it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ScenarioStep {
    #[serde(rename = "do")]
    pub verb: Verb,
    #[serde(rename = "as")]
    actor: Option<String>,
    manager: Option<String>,
    pub object: Value,
    ops: Option<Value>,
    options: Option<Value>,
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub subresource: String,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub wait: f64,
    /// [`is_played_on`] reads this key before the step is parsed. It is named here so that it counts as known.
    #[serde(rename = "only")]
    _only: Option<Side>,
    bare: Option<Expectation>,
    guarded: Option<Expectation>,
    #[serde(default)]
    both: Expectation,
}

impl ScenarioStep {
    pub fn actor(&self) -> Actor<'_> {
        let mut actor = Actor::named(self.actor.as_deref().unwrap_or("admin"));
        if let Some(manager) = &self.manager {
            actor.manager = manager;
        }
        actor
    }

    /// The body of the request.
    pub fn body(&self) -> Option<&Value> {
        if self.verb == Verb::Delete {
            return self.options.as_ref();
        }
        Some(self.ops.as_ref().unwrap_or(&self.object))
    }

    pub fn expectation(&self, side: Side) -> &Expectation {
        let for_this_side = match side {
            Side::Bare => &self.bare,
            Side::Guarded => &self.guarded,
        };
        for_this_side.as_ref().unwrap_or(&self.both)
    }
}

pub fn is_played_on(step: &Value, side: Side) -> bool {
    let only = Option::<Side>::deserialize(&step["only"]).unwrap();
    only.is_none_or(|only| only == side)
}

/// Reads the scenarios of one folder or file in `tests/scenarios`, in the order of the files' names.
pub fn load(folder: &str) -> Vec<Scenario> {
    let entries = ignore::WalkBuilder::new(repository("tests/scenarios").join(folder))
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut scenarios = Vec::new();
    for entry in entries {
        let path = entry.unwrap().into_path();
        if path
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            let text = std::fs::read_to_string(path).unwrap();
            scenarios.extend(yaml_documents(&text));
        }
    }
    scenarios
}
