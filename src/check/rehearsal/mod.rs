//! Asks a real API server about each changed object, so that its validation is not written again.
//!
//! `trial` chooses the objects. `rounds` plays them on a throwaway, whose contents `stage` keeps, and `live` on the
//! user's cluster. `draft` and `tool` make the dry run, `refusal` reads the answer, and `findings` reports it.

mod draft;
mod findings;
mod live;
mod refusal;
mod rounds;
mod stage;
mod tool;
mod trial;

use anyhow::Result;

use super::counterparts::Counterparts;
use super::judge::Judge;
use super::options::Options;
use super::pair::{Pair, Synced};
use super::report::Report;
use crate::cluster::Throwaway;
use crate::render::Rendering;

/// `report` has the guard's own findings, which are not repeated.
pub async fn on_throwaway<'a>(
    mut server: Throwaway,
    (pairs, rendering): (&[Pair<'a>], &'a Rendering),
    judge: &Judge<'a>,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    let (mut played, mut open, mut release) = (Vec::new(), Vec::new(), None);
    for trial in trial::of_change(pairs, rendering, judge) {
        match rounds::foregone(&trial) {
            Some(outcome) => played.push((trial, outcome)),
            None => open.push(trial),
        }
    }
    if let Some(first) = open.first() {
        server.ready().await?;
        let own = *release.insert(server.cluster.release().await?);
        if let Some(wanted) = options.release.filter(|wanted| *wanted != own) {
            let message =
                format!("the rehearsal's kube-apiserver is {own}, and --kube-version is {wanted}");
            report.gap(&judge.blame.declaration(first.after.root), &message, false);
        }
        played.extend(
            rounds::play(
                &server,
                open,
                options.namespace.as_deref().unwrap_or("default"),
            )
            .await?,
        );
    }
    findings::record(played, release, judge, report);
    Ok(())
}

pub async fn on_cluster<'a>(
    counterparts: &Counterparts<'a>,
    objects: &[Synced<'a>],
    judge: &Judge<'_>,
    options: &Options,
    report: &mut Report,
) {
    findings::record(
        live::play(counterparts, objects, options.user.as_deref()).await,
        None,
        judge,
        report,
    );
}
