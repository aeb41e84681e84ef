//! What a command implements in order to be run by the runner.

use anyhow::Result;
use serde::Serialize;

use super::plan::Plan;
use crate::cluster::Cluster;
use crate::output::Status;

pub trait Procedure {
    /// All that the procedure has to know of the cluster in order to plan.
    type Snapshot;

    fn title(&self) -> Title;

    /// The runner calls this before it shows the plan, and again after each step.
    async fn read(&mut self, cluster: &Cluster) -> Result<Self::Snapshot>;

    /// Every step that remains, in order. Only the first one is taken before the cluster is read again, so only that
    /// one has to be exact.
    fn plan(&self, snapshot: &Self::Snapshot) -> Result<Plan>;

    /// Finds the reasons not to begin that a dry run of the steps would miss. The runner calls this once, before it
    /// shows a plan.
    async fn check(&self, _cluster: &Cluster, _snapshot: &Self::Snapshot) -> Result<()> {
        Ok(())
    }

    /// What to tell the user at the end. `snapshot` is the last one that was read.
    fn summary(&self, snapshot: &Self::Snapshot) -> impl Summary;
}

/// How messages speak of one run of a command.
pub struct Title {
    /// As in `trash --empty`.
    pub command: String,
    /// As in `the trash`.
    pub subject: String,
    /// As in `empty the trash`.
    pub goal: String,
}

impl Title {
    /// For a command whose name is the verb for what it does to its subject.
    pub fn new(command: &str, subject: String) -> Self {
        Self {
            command: command.to_owned(),
            goal: format!("{command} {subject}"),
            subject,
        }
    }

    /// The start of an error that comes before any write.
    pub fn cannot_begin(&self) -> String {
        format!("cannot {}", self.goal)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    NothingToDo,
    CarriedOut,
    /// It was a dry run, or the user declined.
    NotCarriedOut,
}

/// The result of a command. Its fields are the command's JSON output, to which the runner adds `plan` and `done`.
pub trait Summary: Serialize {
    /// The result in words, once no step remains.
    fn lines(&self, ending: Ending) -> Vec<String>;

    /// What is printed after a plan that was not carried out.
    fn lines_without_changes(&self) -> Vec<String> {
        vec!["Nothing was changed.".to_owned()]
    }

    /// Failures that did not stop the run. Any of them makes the command exit 2.
    fn errors(&self) -> &[String] {
        &[]
    }

    /// Whether work is left that this run was not meant to do. The command then exits 1.
    fn leaves_work(&self) -> bool {
        false
    }

    /// A plan that was not carried out counts as a finding.
    fn status(&self, ending: Ending) -> Status {
        if !self.errors().is_empty() {
            Status::Error
        } else if ending == Ending::NotCarriedOut || self.leaves_work() {
            Status::Findings
        } else {
            Status::Clean
        }
    }
}
