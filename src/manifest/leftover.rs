//! The `rollingUpdate` block that a server-side apply leaves behind when a manifest switches to another strategy.
//!
//! The API server has added the block as a default, so no apply removes it, and it is invalid with the new strategy.
//! The `predict` module puts it into both objects, so that the engine sees what a webhook would.

use serde_json::{Value, json};

use super::applied::{AppliedObjects, Baseline};
use crate::object::Kind;

pub struct LeftoverRollingUpdate {
    /// The key in `spec` that holds the strategy.
    strategy_key: &'static str,
    rolling_update: Value,
}

/// How one kind of workload spells its update strategy.
struct StrategyField {
    key: &'static str,
    /// The strategy's other type, which allows no `rollingUpdate`.
    non_rolling_type: &'static str,
    default_rolling_update: Value,
}

impl StrategyField {
    fn of(kind: Kind<'_>) -> Option<Self> {
        match kind {
            Kind::DEPLOYMENT => Some(Self {
                key: "strategy",
                non_rolling_type: "Recreate",
                default_rolling_update: json!({"maxSurge": "25%", "maxUnavailable": "25%"}),
            }),
            Kind::STATEFUL_SET => Some(Self {
                key: "updateStrategy",
                non_rolling_type: "OnDelete",
                default_rolling_update: json!({"partition": 0}),
            }),
            _ => None,
        }
    }
}

impl LeftoverRollingUpdate {
    /// The block that stays if `sent` is applied over `baseline`, if any does.
    pub fn of(kind: Kind<'_>, baseline: &Baseline, sent: &Value) -> Option<Self> {
        let field = StrategyField::of(kind)?;
        let old_strategy = &baseline.object()["spec"][field.key];
        let new_strategy = &sent["spec"][field.key];
        let stops_rolling = new_strategy["type"] == field.non_rolling_type
            && old_strategy["type"] != field.non_rolling_type;
        if !stops_rolling || !new_strategy["rollingUpdate"].is_null() {
            return None;
        }

        let rolling_update = match baseline {
            Baseline::Live(_) => old_strategy.get("rollingUpdate")?.clone(),
            Baseline::Manifest(_) if gets_default_block(kind, old_strategy) => {
                field.default_rolling_update
            }
            Baseline::Manifest(_) => return None,
        };
        Some(Self {
            strategy_key: field.key,
            rolling_update,
        })
    }

    pub fn add_to(&self, objects: &mut AppliedObjects) {
        let live_strategy = json!({"type": "RollingUpdate", "rollingUpdate": self.rolling_update});
        let sent_strategy = json!({"rollingUpdate": self.rolling_update});
        json_patch::merge(
            &mut objects.live,
            &json!({"spec": {self.strategy_key: live_strategy}}),
        );
        json_patch::merge(
            &mut objects.sent,
            &json!({"spec": {self.strategy_key: sent_strategy}}),
        );
    }
}

/// Whether the API server adds a `rollingUpdate` block to a manifest with this strategy.
fn gets_default_block(kind: Kind<'_>, strategy: &Value) -> bool {
    // A StatefulSet gets the block only if its manifest also leaves the strategy's type to be defaulted.
    strategy["rollingUpdate"].is_null() && (kind == Kind::DEPLOYMENT || strategy["type"].is_null())
}
