//! What all jobs of one run of `check` share. Each step gets it when it runs.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.
//! A *step* is one part of rendering, such as a run of kustomize or Helm.

use anyhow::{Context, Result};

use super::cache::ChartCache;
use super::downloads::Downloads;
use super::remote_bases::RemoteBases;
use crate::model::Release;
use crate::render::settings::Settings;
use crate::repo::{Budget, Change};

pub struct Runner<'a> {
    pub settings: &'a Settings,
    /// The Kubernetes version that is passed to Helm, unless the root states another.
    pub kubernetes: Release,
    pub downloads: Downloads<'a>,
    pub charts: ChartCache,
    pub remote_bases: RemoteBases,
    pub budget: &'a Budget,
}

impl<'a> Runner<'a> {
    pub fn new(settings: &'a Settings, kubernetes: Release, change: &'a Change) -> Result<Self> {
        let downloads = Downloads::new(settings, change).context("cannot find --chart-cache")?;
        Ok(Self {
            settings,
            kubernetes,
            downloads,
            charts: ChartCache::new(),
            remote_bases: RemoteBases::default(),
            budget: &change.budget,
        })
    }
}
