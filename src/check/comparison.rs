//! What every stage of a comparison shares: the change, its rendering, the options, and the helpers made from them.

use super::blame::Blame;
use super::options::Options;
use super::pair::SyncedObject;
use super::surroundings::Surroundings;
use crate::engine::foresee_prune;
use crate::model::Release;
use crate::policy::Policy;
use crate::render::Rendering;
use crate::repo::Change;

pub struct Comparison<'a> {
    pub change: &'a Change,
    pub rendering: &'a Rendering,
    pub options: &'a Options,
    /// The Kubernetes version to predict for.
    pub release: Release,
    /// The user's rule settings, adjusted so that the engine reports every failure that it can see.
    pub prediction_policy: Policy,
    pub surroundings: Surroundings<'a>,
    pub blame: Blame<'a>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        change: &'a Change,
        rendering: &'a Rendering,
        options: &'a Options,
        release: Release,
    ) -> Self {
        Self {
            change,
            rendering,
            options,
            release,
            prediction_policy: options.policy.clone().for_prediction(),
            surroundings: Surroundings::new(change, rendering),
            blame: Blame::new(change),
        }
    }

    /// Asks the engine what a delete of this object would destroy. Returns `None` if it would destroy nothing, or if
    /// the settings allow the loss.
    pub fn loss_if_deleted(&self, synced: SyncedObject<'_>) -> Option<String> {
        let facts = self.surroundings.of(synced.root);
        foresee_prune(&self.options.policy, &facts, synced.as_declared())
    }
}
