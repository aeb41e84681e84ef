//! A chart whose one release, `app`, is managed by Helm's own command.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::site::Site;
use crate::support::{Cluster, Outcome, run, save, tool};

const HELM_VERSIONS: [&str; 2] = ["3.19.0", "4.2.0"];

pub struct Chart<'a> {
    pub site: Site<'a>,
    pub folder: TempDir,
    helm: PathBuf,
}

pub struct Case {
    pub name: &'static str,
    pub play: fn(&Chart),
}

/// Plays every case with Helm 3, and then with Helm 4. Each has a namespace and a thread of its own.
pub fn play_with_each_helm(cluster: &Cluster, cases: &[Case]) {
    for version in HELM_VERSIONS {
        std::thread::scope(|scope| {
            for case in cases {
                let namespace = format!("{}-helm{}", case.name, &version[..1]);
                let thread = std::thread::Builder::new().name(namespace.clone());
                let play = move || (case.play)(&Chart::new(cluster, &namespace, Some(version)));
                thread.spawn_scoped(scope, play).unwrap();
            }
        });
    }
}

impl<'a> Chart<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &str, helm_version: Option<&str>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        save(
            folder.path(),
            "Chart.yaml",
            &"{apiVersion: v2, name: app, version: 1.0.0}",
        );
        Self {
            site: Site::new(cluster, namespace),
            helm: tool("helm", helm_version).get_program().into(),
            folder,
        }
    }

    /// Makes these the chart's objects, beside any that [`Self::add_template`] has added.
    pub fn write(&self, objects: &[Value]) {
        let documents: Vec<String> = objects
            .iter()
            .map(|object| format!("---\n{object:#}\n"))
            .collect();
        save(
            self.folder.path(),
            "templates/all.yaml",
            &documents.concat(),
        );
    }

    pub fn add_template(&self, text: &str) {
        save(self.folder.path(), "templates/other.yaml", &text);
    }

    pub fn helm(&self) -> Command {
        let mut helm = self.site.cluster.aim(Command::new(&self.helm));
        helm.args(["-n", &self.site.namespace]);
        helm
    }

    /// The words of the command that installs or upgrades the release.
    pub fn upgrade_command(&self) -> Vec<&str> {
        let helm = self.helm.to_str().unwrap();
        let chart = self.folder.path().to_str().unwrap();
        vec![
            helm,
            "upgrade",
            "--install",
            "app",
            chart,
            "-n",
            &self.site.namespace,
        ]
    }

    pub fn upgrade(&self, objects: &[Value]) -> Outcome {
        self.write(objects);
        run(self.helm().args(&self.upgrade_command()[1..]), "")
    }

    pub fn stuck(&self) -> Outcome {
        self.site.gitops_guard("stuck", &[])
    }

    /// Runs `mend` with no COMMAND.
    pub fn mend(&self, flags: &[&str]) -> Outcome {
        self.site
            .gitops_guard("mend", &[&["release/app", "--yes"], flags].concat())
    }

    /// Runs `mend` with the upgrade as its COMMAND.
    pub fn mend_and_upgrade(&self, helm_flags: &[&str]) -> Outcome {
        self.mend(&[&["--"], self.upgrade_command().as_slice(), helm_flags].concat())
    }
}
