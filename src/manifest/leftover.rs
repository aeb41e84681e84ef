//! The default that a server-side apply leaves in place when a manifest switches its strategy.

use serde_json::{Value, json};

use crate::object::Kind;

/// A `rollingUpdate` block that the live object has, and that no manifest took away.
pub struct StayingBlock {
    strategy: &'static str,
    block: Value,
}

impl StayingBlock {
    pub fn of(kind: Kind<'_>, earlier: &Value, is_manifest: bool, sent: &Value) -> Option<Self> {
        let (strategy, rival, default) = match kind {
            Kind::DEPLOYMENT => (
                "strategy",
                "Recreate",
                json!({"maxSurge": "25%", "maxUnavailable": "25%"}),
            ),
            Kind::STATEFUL_SET => ("updateStrategy", "OnDelete", json!({"partition": 0})),
            _ => return None,
        };
        let (earlier, sent) = (&earlier["spec"][strategy], &sent["spec"][strategy]);
        if sent["type"] != rival || earlier["type"] == rival || !sent["rollingUpdate"].is_null() {
            return None;
        }
        let block = if is_manifest {
            // A StatefulSet gets the block only along with its default type.
            let is_defaulted = earlier["rollingUpdate"].is_null()
                && (kind == Kind::DEPLOYMENT || earlier["type"].is_null());
            is_defaulted.then_some(default)
        } else {
            earlier.get("rollingUpdate").cloned()
        };
        Some(Self {
            strategy,
            block: block?,
        })
    }

    pub fn put_into(&self, live: &mut Value, sent: &mut Value) {
        let rolling = json!({"type": "RollingUpdate", "rollingUpdate": self.block});
        json_patch::merge(live, &json!({"spec": {self.strategy: rolling}}));
        json_patch::merge(
            sent,
            &json!({"spec": {self.strategy: {"rollingUpdate": self.block}}}),
        );
    }
}
