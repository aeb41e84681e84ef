//! A chart that no other root names. It is rendered with its default values, and once more with each
//! `values-NAME.yaml` beside it.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::{Path, PathBuf};

use crate::gitops::kustomize::ChartFile;
use crate::gitops::read_lenient;
use crate::render::failure::Failure;
use crate::render::plan::chart::LockFile;
use crate::render::plan::{Planner, Sources, chart};
use crate::render::run::{HelmTemplate, RenderSteps, ValuesFile};
use crate::render::tool::{Declaration, DeclaredBy, Environment, Tool};
use crate::repo::paths::folder_of;

#[derive(PartialEq)]
pub struct StandaloneChart {
    chart_file: PathBuf,
    environment: Environment,
}

impl Tool for StandaloneChart {
    fn from_file(path: &Path) -> Option<Self> {
        if !path.ends_with(chart::CHART_FILE) {
            return None;
        }
        Some(Self {
            chart_file: path.to_owned(),
            environment: Environment::Only,
        })
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::File {
            tool: "chart",
            path: &self.chart_file,
        }
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let tree = &planner.sources.tree;
        let mut values_files = Vec::new();
        if let Environment::Named { values_file, .. } = &self.environment {
            values_files.push(ValuesFile::Given(planner.read(tree, values_file)?));
        }
        let template = HelmTemplate {
            chart: chart::read_local(
                planner,
                tree,
                folder_of(&self.chart_file),
                LockFile::ResolvesRanges,
            )?,
            release: "release-name".to_owned(),
            values_files,
            includes_crds: true,
            ..HelmTemplate::default()
        };
        planner.note_chart(&template);
        Ok(vec![Box::new(template)])
    }

    fn for_each_environment(&self, sources: &Sources) -> Option<Vec<Declaration>> {
        if !self.is_installable(sources) {
            return Some(Vec::new());
        }
        let named = self.named_environments(sources);
        let default = if named.is_empty() {
            Environment::Only
        } else {
            Environment::Defaults
        };
        let mut roots = vec![self.in_environment(default)];
        for environment in named {
            roots.push(self.in_environment(environment));
        }
        Some(roots)
    }

    fn environment(&self) -> &Environment {
        &self.environment
    }
}

impl StandaloneChart {
    /// Whether the chart can be rendered. A library chart renders nothing by itself, and neither does one whose
    /// `Chart.yaml` cannot be read.
    fn is_installable(&self, sources: &Sources) -> bool {
        let Ok(file) = sources.tree.read(&self.chart_file) else {
            return false;
        };
        let Ok([document, ..]) = file.documents(&sources.change.budget) else {
            return false;
        };
        read_lenient::<ChartFile>(document).r#type != "library"
    }

    fn named_environments(&self, sources: &Sources) -> Vec<Environment> {
        let folder = folder_of(&self.chart_file);
        let mut environments = Vec::new();
        for path in sources.tree.under(folder) {
            if folder_of(path) == folder
                && let Some(name) = chart::environment_of(path)
            {
                environments.push(Environment::Named {
                    name: name.to_owned(),
                    values_file: path.to_owned(),
                });
            }
        }
        environments
    }

    fn in_environment(&self, environment: Environment) -> Declaration {
        Declaration::new(Self {
            chart_file: self.chart_file.clone(),
            environment,
        })
    }
}
