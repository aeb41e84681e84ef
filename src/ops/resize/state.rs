//! What the cluster holds of a resize, read afresh before each step.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::saved::Saved;
use super::size::{Size, Sizes};
use crate::cluster::{Address, Cluster, Resource};
use crate::object::Json;
use crate::ops::procedure::objects::{
    is_terminating, items, name_of, read, refuse_finalizers, select,
};

/// Where the objects of one resize are.
pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub name: &'a str,
    pub copy_name: String,
    sets: Resource,
    claims: Resource,
    config_maps: Resource,
}

pub struct State {
    pub live: Option<Value>,
    pub saved: Option<Saved>,
    /// Those of every template, and of scaled-down replicas too.
    pub claims: Vec<Claim>,
}

pub struct Claim {
    pub template: String,
    pub object: Value,
}

impl<'a> Site<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str, name: &'a str) -> Self {
        Self {
            cluster,
            namespace,
            name,
            copy_name: Saved::config_map_name(name),
            sets: Resource::new("apps/v1", "StatefulSet", "statefulsets", true),
            claims: Resource::claims(),
            config_maps: Resource::new("v1", "ConfigMap", "configmaps", true),
        }
    }

    pub fn set(&self) -> Address<'_> {
        Address {
            resource: &self.sets,
            namespace: self.namespace,
            name: self.name,
        }
    }

    pub fn copy(&self) -> Address<'_> {
        Address {
            resource: &self.config_maps,
            namespace: self.namespace,
            name: &self.copy_name,
        }
    }

    pub fn claim<'b>(&'b self, claim: &'b Claim) -> Address<'b> {
        Address {
            resource: &self.claims,
            namespace: self.namespace,
            name: claim.name(),
        }
    }

    pub async fn read(&self) -> Result<State> {
        let live = read(self.cluster, self.set()).await?;
        let saved = read(self.cluster, self.copy())
            .await?
            .as_ref()
            .map(Saved::from_config_map)
            .transpose();
        let saved =
            saved.with_context(|| format!("ConfigMap {} is no saved copy", self.copy_name))?;
        if let Some(live) = live.as_ref().filter(|live| is_terminating(live)) {
            ensure!(
                saved.as_ref().is_some_and(|saved| saved.is_copy_of(live)),
                "someone else is deleting it"
            );
            refuse_finalizers(live, "the StatefulSet")?;
        }
        let mut state = State {
            live,
            saved,
            claims: Vec::new(),
        };
        let templates = items(&state.subject()?["spec"]["volumeClaimTemplates"]);
        let template_of = |claim: &str| {
            templates
                .iter()
                .map(name_of)
                .find(|it| is_claim_of(claim, it, self.name))
        };

        let is_wanted =
            |claim: Json<'_>| template_of(&claim.at("metadata.name").string()).is_some();
        let found = select(self.cluster, &self.claims, Some(self.namespace), is_wanted).await?;
        let claim = |object: Value| {
            Some(Claim {
                template: template_of(name_of(&object))?.to_owned(),
                object,
            })
        };
        state.claims = found
            .into_iter()
            .filter(|claim| !is_terminating(claim))
            .filter_map(claim)
            .collect();
        Ok(state)
    }
}

fn is_claim_of(claim: &str, template: &str, set: &str) -> bool {
    let ordinal = claim.strip_prefix(&format!("{template}-{set}-"));
    ordinal.is_some_and(|text| {
        text.parse::<u32>()
            .is_ok_and(|number| number.to_string() == text)
    })
}

impl State {
    /// The `StatefulSet`, or its copy while it is gone.
    pub fn subject(&self) -> Result<&Value> {
        let saved = self.saved.as_ref().map(|saved| &saved.stateful_set);
        self.live
            .as_ref()
            .or(saved)
            .context("there is none; `kubectl get statefulsets -A` lists them")
    }

    /// Whether `live` has yet to be deleted and created again.
    pub fn must_replace(&self, live: &Value, sizes: &Sizes) -> bool {
        let is_small = |template: &Value| {
            sizes
                .get(name_of(template))
                .is_some_and(|size| size.exceeds(Size::requested_by(template).as_ref()))
        };
        items(&live["spec"]["volumeClaimTemplates"])
            .iter()
            .any(is_small)
            || self
                .saved
                .as_ref()
                .is_some_and(|saved| saved.is_copy_of(live))
    }

    pub fn copy_of(&self, live: &Value) -> Saved {
        Saved::of(
            live,
            self.claims.iter().map(|claim| &claim.object),
            self.saved.as_ref(),
        )
    }

    /// The claims that ask for less than they should, each with its new size.
    pub fn small_claims<'a>(
        &'a self,
        sizes: &'a Sizes,
    ) -> impl Iterator<Item = (&'a Claim, &'a Size)> {
        let wanted = self
            .claims
            .iter()
            .filter_map(|claim| Some((claim, sizes.get(&claim.template)?)));
        wanted.filter(|(claim, size)| size.exceeds(Size::requested_by(&claim.object).as_ref()))
    }
}

impl Claim {
    pub fn name(&self) -> &str {
        name_of(&self.object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_named_after_its_template_its_set_and_an_ordinal() {
        let names = [
            "data-db-0",
            "data-db-12",
            "data-db-1-0",
            "data-db-",
            "data-db-01",
            "data-db-+1",
            "wal-db-0",
        ];
        assert_eq!(
            Vec::from_iter(
                names
                    .into_iter()
                    .filter(|name| is_claim_of(name, "data", "db"))
            ),
            names[..2]
        );
    }
}
