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

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
pub use size::Target;
use size::{Size, Sizes};
use state::{Site, State};

use super::consent::Consent;
use crate::cluster::Cluster;
use crate::object::text::object_name;
use crate::output::{self, Format, Status};

/// Some two minutes of waiting for a controller, or of losing races.
const MAX_ROUNDS: usize = 1_000;
const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub targets: &'a [Target],
    pub consent: Consent,
    pub format: Format,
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
    let Options { namespace, name, consent, format, .. } = options;
    let (site, title) = (Site::new(cluster, namespace, name), object_name("StatefulSet", namespace, name));
    let prepare = async {
        let state = site.read().await?;
        let sizes = size::resolve(options.targets, state.subject()?)?;
        let plan = plan::rehearse(&site, &state, &sizes).await?;
        anyhow::Ok((state, sizes, plan))
    };
    let (mut state, sizes, plan) = prepare.await.with_context(|| format!("cannot resize {title}"))?;

    let mut done = plan.is_empty();
    if !done {
        let text = format!("The plan for {title}:\n  {}\n", plan.join("\n  "));
        match format {
            Format::Human => output::print(&text)?,
            Format::Json if consent == Consent::Ask => eprint!("{text}"),
            Format::Json => {}
        }
        if consent != Consent::DryRun && consent.goes_on("resize", "Carry it out?")? {
            let finished = carry_out(&site, &sizes).await;
            state = finished.with_context(|| format!("{title} is not yet resized; run this again to finish"))?;
            done = true;
        }
    }
    let report = Report { namespace, stateful_set: name, sizes: &sizes, plan: &plan, done, growing: growing(&state) };
    match format {
        Format::Json => output::json(&report)?,
        Format::Human => output::print(&report.text(&title)?)?,
    }
    Ok(Status::of((!done).into(), 0))
}

async fn carry_out(site: &Site<'_>, sizes: &Sizes) -> Result<State> {
    let mut rounds = 0;
    loop {
        let state = site.read().await?;
        let steps = step::next(&state, sizes);
        let Some(first) = steps.first() else { return Ok(state) };
        rounds += 1;
        ensure!(rounds <= MAX_ROUNDS, "gave up at this step: {}", first.purpose(site));
        for step in &steps {
            step.take(site, sizes, false).await?;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

fn growing(state: &State) -> Vec<Growing> {
    let behind = |claim: &state::Claim| {
        let (requested, capacity) = (Size::requested_by(&claim.object)?, Size::granted_to(&claim.object));
        requested.exceeds(capacity.as_ref()).then(|| Growing { claim: claim.name().to_owned(), requested, capacity })
    };
    state.claims.iter().filter_map(behind).collect()
}

impl Report<'_> {
    fn text(&self, title: &str) -> Result<String, std::fmt::Error> {
        if !self.done {
            return Ok("Nothing was changed.\n".to_owned());
        }
        let sizes = Vec::from_iter(self.sizes.iter().map(|(template, size)| format!("{size} for {template}")));
        let mut text = format!("{title} asks for {}. Put the same in Git, and sync.\n", sizes.join(" and "));
        for Growing { claim, requested, capacity } in &self.growing {
            let capacity = capacity.as_ref().map_or("nothing".to_owned(), Size::to_string);
            writeln!(text, "The claim {claim} is still growing: it has {capacity} of {requested}.")?;
        }
        Ok(text)
    }
}
