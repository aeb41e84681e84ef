//! `gitops-guard mend`
//!
//! It finds the causes of a stuck sync, carries out their remedies, and asks the tool (Flux, Argo CD or Helm) to sync.
//! If that sync fails for a new cause that also has a remedy, it starts another round. At the end, each deleted object
//! that the tool has not created again is restored from a saved copy, except for a Job.
//!
//! | file | job |
//! | --- | --- |
//! | `course` | which remedies the run has taken up, and how it ends |
//! | `snapshot`, `plan` | what the cluster holds, and the steps that follow from that |
//! | `replacement`, `copy`, `bridge` | one object that is taken away, its saved copy, and pods that cover a gap |
//! | `rejection` | the check of a chart's new Secret, and its copy if it fails that |
//! | `records` | the remedies that change Helm's release records and ownership annotations |
//! | `protection` | the annotation that keeps the sync from deleting data |
//! | `checks`, `summary` | the user's rights, and the last words |

mod bridge;
mod checks;
mod copy;
mod course;
mod plan;
mod protection;
mod records;
mod rejection;
mod replacement;
mod snapshot;
mod summary;

use anyhow::{Result, anyhow, ensure};
use course::Course;
use snapshot::Snapshot;
use summary::MendSummary;

use super::procedure::{Command, Invocation, Plan, Procedure, Summary, Title};
use super::sync::{AgeOption, SecretReader, Survey, UserCommand};
use crate::cluster::Cluster;
use crate::gitops::{SyncKind, SyncName};
use crate::output::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// What is stuck, such as application/shop. KIND is kustomization, helmrelease, application, namespace, or release
    /// for a release of the Helm CLI
    #[arg(value_name = "KIND/NAME", value_parser = parse_target)]
    target: Target,
    #[command(flatten)]
    age: AgeOption,
    /// For a release of the Helm CLI, the upgrade command that mend is to run, as in -- helm upgrade db ./chart -n shop
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Clone)]
struct Target {
    kind: SyncKind,
    name: String,
}

fn parse_target(text: &str) -> Result<Target, String> {
    let Some((kind, name)) = text.split_once('/') else {
        return Err("write KIND/NAME, as in application/shop".to_owned());
    };
    let is_name_character = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_name_character) {
        return Err(format!("{name:?} is not a valid name"));
    }
    Ok(Target {
        kind: kind.parse()?,
        name: name.to_owned(),
    })
}

impl Command for Arguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let Target { kind, name } = &self.target;
        ensure!(
            self.command.is_empty() || *kind == SyncKind::Release,
            "only release/NAME takes a command after `--`, because Flux and Argo CD run their own syncs"
        );
        let namespace = match kind {
            SyncKind::Namespace => "",
            _ => invocation.namespace_or_default(),
        };
        let command = UserCommand {
            words: self.command.clone(),
            environment: invocation.helm_environment.clone(),
        };
        let survey = Survey::new(&invocation.cluster, None, &self.age).await?;
        let mut course = Course::new(SyncName::new(*kind, namespace, name), command);
        let mend = Mend {
            survey,
            course: &mut course,
        };
        match Box::pin(invocation.run(mend)).await {
            Ok(status) => Ok(status),
            Err(error) => Err(redacted(&invocation.cluster, &course, &error).await),
        }
    }
}

/// Any object that `mend` writes can hold a Secret's value, and an admission policy can repeat it in its refusal.
async fn redacted(cluster: &Cluster, course: &Course, error: &anyhow::Error) -> anyhow::Error {
    let reader = SecretReader::default();
    let redactor = reader.redactor_of(cluster, &course.namespaces).await;
    // The error may be that the cluster is out of reach, and the user must still learn that.
    let redactor = redactor.unwrap_or_default();
    anyhow!(redactor.safe_to_show(&format!("{error:#}")))
}

struct Mend<'a> {
    survey: Survey,
    course: &'a mut Course,
}

impl Procedure for Mend<'_> {
    type Snapshot = Snapshot;

    fn title(&self) -> Title {
        Title::new("mend", self.course.name().to_string())
    }

    async fn read(&mut self, _cluster: &Cluster) -> Result<Snapshot> {
        Snapshot::read(&self.survey, self.course).await
    }

    fn plan(&self, snapshot: &Snapshot) -> Result<Plan> {
        plan::remaining_steps(self.course, snapshot)
    }

    async fn check(&self, cluster: &Cluster, snapshot: &Snapshot) -> Result<()> {
        checks::before_first_write(cluster, self.course, snapshot).await
    }

    fn summary(&self, snapshot: &Snapshot) -> impl Summary {
        MendSummary::new(self.course, &snapshot.protection)
    }
}
