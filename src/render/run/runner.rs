//! What all jobs of one run of `check` share. Each step gets it when it runs.

use anyhow::{Context, Result};

use super::cache::ChartCache;
use crate::model::Release;
use crate::render::settings::Settings;
use crate::repo::Budget;

pub struct Runner<'a> {
    pub settings: &'a Settings,
    /// The version of Kubernetes that charts are told of, unless their root states another.
    pub kubernetes: Release,
    pub charts: ChartCache<'a>,
    pub budget: &'a Budget,
}

impl<'a> Runner<'a> {
    pub fn new(settings: &'a Settings, kubernetes: Release, budget: &'a Budget) -> Result<Self> {
        let charts = ChartCache::new(settings).context("cannot find --chart-cache")?;
        Ok(Self {
            settings,
            kubernetes,
            charts,
            budget,
        })
    }
}
