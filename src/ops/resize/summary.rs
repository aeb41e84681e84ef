//! What `resize` prints at its end.

use serde::Serialize;

use super::size::{Size, Sizes};
use super::snapshot::SetSnapshot;
use crate::object::text::object_name;
use crate::ops::procedure::{Ending, Summary};
use crate::ops::workload::SetClaim;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResizeSummary<'a> {
    namespace: &'a str,
    stateful_set: &'a str,
    sizes: &'a Sizes,
    growing: Vec<GrowingClaim>,
}

/// A claim that has less than it asks for.
#[derive(Serialize)]
struct GrowingClaim {
    claim: String,
    requested: Size,
    capacity: Option<Size>,
}

impl<'a> ResizeSummary<'a> {
    pub fn new(
        namespace: &'a str,
        stateful_set: &'a str,
        sizes: &'a Sizes,
        snapshot: &SetSnapshot,
    ) -> Self {
        let mut growing = Vec::new();
        for SetClaim { claim, .. } in &snapshot.dependents.claims {
            let capacity = Size::granted_to(claim);
            if let Some(requested) = Size::requested_by(claim)
                && requested.exceeds(capacity.as_ref())
            {
                growing.push(GrowingClaim {
                    claim: claim.name().to_owned(),
                    requested,
                    capacity,
                });
            }
        }
        Self {
            namespace,
            stateful_set,
            sizes,
            growing,
        }
    }
}

impl Summary for ResizeSummary<'_> {
    fn lines(&self, _ending: Ending) -> Vec<String> {
        let set = object_name("StatefulSet", self.namespace, self.stateful_set);
        let sizes: Vec<String> = self
            .sizes
            .iter()
            .map(|(template, size)| format!("{size} for {template}"))
            .collect();
        let sizes = sizes.join(" and ");
        let mut lines = vec![format!(
            "{set} asks for {sizes}. Put the same size in Git, and sync."
        )];
        for growing in &self.growing {
            let capacity = match &growing.capacity {
                Some(capacity) => capacity.to_string(),
                None => "nothing".to_owned(),
            };
            lines.push(format!(
                "The PVC {} is still growing: it has {capacity} of {}.",
                growing.claim, growing.requested
            ));
        }
        lines
    }
}
