//! An object with which a controller that `check` does not know installs a chart or a folder of Git. It is never
//! rendered, and is a root so that its removal does not pass as that of a harmless object.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::sync::Arc;

use serde_json::Value;

use crate::gitops::scalar_texts;
use crate::object::Kind;
use crate::render::failure::Failure;
use crate::render::object::Object;
use crate::render::outline::ChartOutline;
use crate::render::part::{Part, PartKind};
use crate::render::plan::Planner;
use crate::render::run::RenderSteps;
use crate::render::tool::{DeclaredBy, Tool};
use crate::repo::File;

const FLEET_REPOSITORY: Kind<'static> = Kind::new("fleet.cattle.io", "GitRepo");

const KINDS: [Kind<'static>; 13] = [
    FLEET_REPOSITORY,
    Kind::new("fleet.cattle.io", "Bundle"),
    Kind::new("fleet.cattle.io", "HelmOp"),
    Kind::new("helm.cattle.io", "HelmChart"),
    Kind::new("helm.crossplane.io", "Release"),
    Kind::new("helm.m.crossplane.io", "Release"),
    Kind::new("helm.fluxcd.io", "HelmRelease"),
    Kind::new("kappctrl.k14s.io", "App"),
    Kind::new("packaging.carvel.dev", "PackageInstall"),
    Kind::new("config.projectsveltos.io", "ClusterProfile"),
    Kind::new("config.projectsveltos.io", "Profile"),
    Kind::new("gitops.kluctl.io", "KluctlDeployment"),
    Kind::new("addons.cluster.x-k8s.io", "HelmChartProxy"),
];

#[derive(PartialEq)]
pub struct OtherInstaller(Arc<Object>);

impl Tool for OtherInstaller {
    fn from_object(object: &Arc<Object>) -> Option<Self> {
        KINDS
            .contains(&object.identity.kind())
            .then(|| Self(object.clone()))
    }

    fn declared_by(&self) -> DeclaredBy<'_> {
        DeclaredBy::Object(&self.0)
    }

    fn may_feed_other_roots(&self) -> bool {
        false
    }

    fn plan(&self, planner: &mut Planner) -> Result<RenderSteps, Failure> {
        let spec = &self.0.value["spec"];
        let name = &self.0.identity.name;
        let namespace = spec["targetNamespace"].as_str().unwrap_or_default();
        if spec["keepResources"] != true {
            for path in self.paths() {
                let part = Part::new(
                    PartKind::Installation,
                    format!("{name}/{path}").trim_end_matches(['/', '.']),
                );
                planner.plan.parts.insert(part.in_namespace(namespace));
            }
        }
        let values = [
            &spec["values"],
            &spec["valuesContent"],
            &spec["forProvider"]["values"],
        ];
        planner.plan.charts.push(ChartOutline {
            values_files: values.into_iter().map(values_file).collect(),
            ..ChartOutline::default()
        });
        Err(Failure::Unknown(
            "check does not know how its controller builds it".to_owned(),
        ))
    }
}

impl OtherInstaller {
    /// The folders that the object installs. The empty path stands for all that it has.
    fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        if self.0.identity.kind() == FLEET_REPOSITORY {
            for path in scalar_texts(&self.0.value["spec"]["paths"]) {
                paths.push(path.trim_start_matches(['.', '/']).to_owned());
            }
        }
        if paths.is_empty() {
            paths.push(String::new());
        }
        paths
    }
}

fn values_file(values: &Value) -> Arc<File> {
    match values {
        Value::String(text) => File::new(text.as_str()),
        structured => File::json(structured),
    }
}
