//! Renders a repository as Flux and Argo CD would, before and after a change.
//!
//! `sides` opens the two trees, and `entries` finds where each begins. `plan` turns a root into a `job`, which holds
//! every byte that a program may read, and `run` gives it to kustomize or Helm. What they print declares more roots,
//! so `schedule` builds a `graph` of each side in rounds, and runs only the jobs that the change calls for. `outcome`
//! pairs the two graphs, and `blame` leads from an object back to the line that changed.

mod blame;
mod entries;
mod failure;
mod file;
mod graph;
mod job;
mod outcome;
mod pairing;
mod plan;
mod random;
mod rendering;
mod root;
mod run;
mod schedule;
mod settings;
mod sides;
mod tree;

use std::path::PathBuf;

use anyhow::Result;
pub use rendering::{Counts, Object, Rendering};
pub use settings::Settings;
pub use sides::Earlier;

use super::inputs::Exclusions;
use crate::manifest::Identity;
use crate::model::Release;

pub fn run(
    paths: &[PathBuf],
    exclusions: &Exclusions,
    earlier: Earlier,
    release: Option<Release>,
    settings: &Settings,
    may_hold_data: &dyn Fn(&Identity) -> bool,
) -> Result<Rendering> {
    let sides = sides::Sides::open(paths, exclusions, earlier, settings)?;
    let runner = run::Runner::new(settings, release)?;
    let pairing = schedule::render(&sides, &runner, settings)?;
    outcome::conclude(sides, pairing, &runner, settings, may_hold_data)
}
