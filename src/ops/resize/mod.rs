//! `gitops-guard resize`
//!
//! A claim template cannot be changed, and claims do not follow it anyway. So this grows the claims, deletes the
//! `StatefulSet` as an orphan and creates it again from a saved copy.

mod fields;
mod plan;
mod saved;
mod size;
mod state;
mod step;

use anyhow::{Context, Result};
use serde::Serialize;
pub use size::Target;
use size::{Size, Sizes};
use state::{Site, State};

use super::procedure::{Manner, Plan};
use crate::cluster::Cluster;
use crate::object::text::object_name;
use crate::output::Status;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub targets: &'a [Target],
    pub manner: Manner,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    namespace: &'a str,
    stateful_set: &'a str,
    sizes: &'a Sizes,
    plan: &'a [String],
    done: bool,
    growing: Vec<Growing>,
}

/// A claim that has less than it asks for.
#[derive(Serialize)]
struct Growing {
    claim: String,
    requested: Size,
    capacity: Option<Size>,
}

pub async fn run(cluster: &Cluster, options: Options<'_>) -> Result<Status> {
    let Options {
        namespace,
        name,
        manner,
        ..
    } = options;
    let (site, title) = (
        Site::new(cluster, namespace, name),
        object_name("StatefulSet", namespace, name),
    );
    let prepare = async {
        let state = site.read().await?;
        let sizes = size::resolve(options.targets, state.subject()?)?;
        let plan = plan::rehearse(&site, &state, &sizes).await?;
        anyhow::Ok((state, sizes, plan))
    };
    let (mut state, sizes, plan) = prepare
        .await
        .with_context(|| format!("cannot resize {title}"))?;

    let round = async || {
        state = site.read().await?;
        let steps = step::next(&state, &sizes);
        for step in &steps {
            step.take(&site, &sizes, false).await?;
        }
        Ok(steps.first().map(|step| step.purpose(&site)))
    };
    let done = Plan {
        command: "resize",
        subject: &title,
        steps: &plan,
    }
    .carry_out(manner, round)
    .await?;
    let report = Report {
        namespace,
        stateful_set: name,
        sizes: &sizes,
        plan: &plan,
        done,
        growing: growing(&state),
    };
    manner.conclude(done, &report, &report.outcome(&title))
}

fn growing(state: &State) -> Vec<Growing> {
    let behind = |claim: &state::Claim| {
        let (requested, capacity) = (
            Size::requested_by(&claim.object)?,
            Size::granted_to(&claim.object),
        );
        requested.exceeds(capacity.as_ref()).then(|| Growing {
            claim: claim.name().to_owned(),
            requested,
            capacity,
        })
    };
    state.claims.iter().filter_map(behind).collect()
}

impl Report<'_> {
    fn outcome(&self, title: &str) -> Vec<String> {
        let sizes = Vec::from_iter(
            self.sizes
                .iter()
                .map(|(template, size)| format!("{size} for {template}")),
        );
        let growing = self.growing.iter().map(
            |Growing {
                 claim,
                 requested,
                 capacity,
             }| {
                let capacity = capacity
                    .as_ref()
                    .map_or("nothing".to_owned(), Size::to_string);
                format!("The claim {claim} is still growing: it has {capacity} of {requested}.")
            },
        );
        let asked = format!(
            "{title} asks for {}. Put the same in Git, and sync.",
            sizes.join(" and ")
        );
        [asked].into_iter().chain(growing).collect()
    }
}
