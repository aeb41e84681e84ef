//! A release that was installed with the Helm CLI. Helm's records are its only status, and only COMMAND, the upgrade
//! command that the user passes to `mend`, can retry it.

use std::cell::RefCell;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};
use tempfile::NamedTempFile;

use super::helm::{self, History, Record};
use super::status::{Cause, Fault, Progress, Request, SyncStatus};
use super::survey::Survey;
use super::tool::{CONCURRENT_SYNCS, Reading, Tool};
use crate::cluster::{AnyObject, Cluster, WriteMode};
use crate::gitops::SyncName;
use crate::ops::procedure::{Environment, Step, Task};

/// The COMMAND of `mend`: the user's own upgrade.
#[derive(Default)]
pub struct UserCommand {
    /// The program and its arguments. There are none if the user has given no command.
    pub words: Vec<String>,
    /// The variables that point Helm at the cluster that `mend` works on.
    pub environment: Environment,
}

pub struct Release {
    command: UserCommand,
    last_run: Rc<RefCell<Option<Run>>>,
}

/// One run of COMMAND. It runs in the background, because Helm's `--wait` may not end until `mend` has handed the old
/// pods to the new workload.
struct Run {
    token: String,
    child: Child,
    /// Helm's output can hold a Secret's values, so it is never passed on as it is.
    errors: NamedTempFile,
}

impl Release {
    pub fn new(command: UserCommand) -> Self {
        Self {
            command,
            last_run: Rc::default(),
        }
    }

    async fn describe(
        &self,
        survey: &Survey,
        name: &SyncName,
        read_history: impl Future<Output = Result<History>>,
    ) -> Result<Option<SyncStatus>> {
        let mut status = SyncStatus::new(name.clone());
        status.release = Some(name.clone());
        // COMMAND is looked at first, so that the records are no older than its result.
        let error_of_command = self.look_at_run(&mut status)?;
        let history = read_history.await?;
        if history.is_empty() && self.command.words.is_empty() {
            return Ok(None);
        }

        if let Some(last) = history.last() {
            status.since = last.written_at;
            status.is_busy = last.is_under_way() && !survey.is_long_ago(last.written_at);
            if !status.is_busy {
                status.causes = causes_of_last_record(&history, last);
            }
        }
        // The error of COMMAND replaces the error in the record. Some failures leave no record, and after
        // `--rollback-on-failure` the newest record is a successful one.
        if let Some(error) = error_of_command {
            status.causes.retain(|cause| !is_from_an_error(cause));
            status
                .causes
                .extend(helm::causes_in(&error, &name.namespace));
        }
        history.explain(survey, &mut status).await?;
        helm::explain_deletes(survey, &history, &mut status).await?;
        Ok(Some(status))
    }

    /// Notes how far COMMAND has got, and gives its error if it has failed.
    fn look_at_run(&self, status: &mut SyncStatus) -> Result<Option<String>> {
        let mut last_run = self.last_run.borrow_mut();
        let Some(run) = last_run.as_mut() else {
            return Ok(None);
        };
        let exit = run.child.try_wait()?;
        let progress = match exit {
            None => Progress::Running,
            Some(exit) if exit.success() => Progress::Passed,
            Some(_) => Progress::Failed,
        };
        status.last_request = Some(Request {
            token: run.token.clone(),
            progress,
        });
        let Some(exit) = exit.filter(|exit| !exit.success()) else {
            return Ok(None);
        };
        let output = std::fs::read(run.errors.path())?;
        let output = String::from_utf8_lossy(&output);
        let error = error_in(&output).map(str::to_owned);
        Ok(Some(error.unwrap_or_else(|| {
            format!("your command has failed with {exit}")
        })))
    }
}

/// Helm's error, which starts a line. Warnings or the log of `--debug` come before it. They can have the same word
/// inside a quotation, and the rest of that quotation would not be recognised as one.
fn error_in(output: &str) -> Option<&str> {
    const START: &str = "Error: ";
    let mut positions = output.match_indices(START).map(|(position, _)| position);
    let position = positions.find(|position| {
        let before = output[..*position].trim_end_matches(' ');
        before.is_empty() || before.ends_with('\n')
    })?;
    Some(&output[position + START.len()..])
}

fn is_from_an_error(cause: &Cause) -> bool {
    !matches!(
        cause.fault,
        Fault::PendingRecord { .. } | Fault::UnfinishedUninstall
    )
}

fn causes_of_last_record(history: &History, last: &Record) -> Vec<Cause> {
    if let Some(cause) = history.unfinished_uninstall() {
        return vec![cause];
    }
    if last.is_pending() {
        let Record {
            revision, status, ..
        } = last;
        let fault = Fault::PendingRecord {
            revision: *revision,
            hooks: last.running_hooks.clone(),
        };
        let problem = format!("revision {revision} is still {status}, which blocks every upgrade");
        return vec![Cause::new(fault, problem)];
    }
    if last.status == "failed" && !last.was_failed_by_mend() {
        return helm::causes_in(&last.description, &last.namespace);
    }
    Vec::new()
}

impl Tool for Release {
    fn list<'a>(&'a self, survey: &'a Survey) -> Reading<'a, Vec<SyncStatus>> {
        Box::pin(async move {
            let suspects = helm::releases_to_look_at(survey).await?;
            let mut described = stream::iter(&suspects)
                .map(|name| async move {
                    let history = History::read_among_many(survey, name);
                    let status = self.describe(survey, name, history).await;
                    status.with_context(|| format!("cannot read {name}"))
                })
                .buffered(CONCURRENT_SYNCS);
            let mut statuses = Vec::new();
            while let Some(result) = described.next().await {
                match result {
                    Ok(status) => statuses.extend(status),
                    Err(error) => survey.record_error(&error),
                }
            }
            Ok(statuses)
        })
    }

    fn read<'a>(
        &'a self,
        survey: &'a Survey,
        name: &'a SyncName,
    ) -> Reading<'a, Option<SyncStatus>> {
        Box::pin(self.describe(survey, name, History::read(&survey.cluster, name)))
    }

    fn manages(&self, sync: &SyncStatus, object: &AnyObject) -> bool {
        helm::release_of(object).as_ref() == Some(&sync.name)
    }

    fn can_sync(&self) -> bool {
        !self.command.words.is_empty()
    }

    fn is_at_work(&self, sync: &SyncStatus) -> bool {
        let request = sync.last_request.as_ref();
        sync.is_busy || request.is_some_and(|request| request.progress == Progress::Running)
    }

    /// The arguments are left out, since `--set` can give a password.
    fn describe_request(&self, _name: &SyncName) -> String {
        let program = self.command.words.first().map_or("", String::as_str);
        format!("run your command, `{program} ...`")
    }

    fn request_sync(&self, sync: &SyncStatus, token: &str) -> Option<Step> {
        let (program, arguments) = self.command.words.split_first()?;
        let start = StartCommand {
            program: program.clone(),
            arguments: arguments.to_vec(),
            environment: self.command.environment.clone(),
            token: token.to_owned(),
            last_run: Rc::clone(&self.last_run),
        };
        Some(Step::task(
            self.describe_request(&sync.name),
            Rc::new(start),
        ))
    }
}

struct StartCommand {
    program: String,
    arguments: Vec<String>,
    environment: Environment,
    token: String,
    last_run: Rc<RefCell<Option<Run>>>,
}

impl StartCommand {
    fn start(&self) -> Result<()> {
        let errors = NamedTempFile::new()?;
        let child = Command::new(&self.program)
            .args(&self.arguments)
            .envs(&self.environment)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(errors.reopen()?)
            .spawn()?;
        let token = self.token.clone();
        self.last_run.replace(Some(Run {
            token,
            child,
            errors,
        }));
        Ok(())
    }

    /// A mistyped program must be noticed before any object is taken away.
    fn find_program(&self) -> Result<()> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut folders: Vec<_> = std::env::split_paths(&path).collect();
        if self.program.contains('/') {
            folders = vec![std::path::PathBuf::new()];
        }
        let found = folders
            .iter()
            .find(|folder| folder.join(&self.program).is_file());
        let missing = || format!("there is no such program as {}", self.program);
        found.map(drop).with_context(missing)
    }
}

impl Task for StartCommand {
    fn run<'a>(&'a self, _: &'a Cluster, mode: WriteMode) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match mode {
                WriteMode::DryRun => self.find_program(),
                WriteMode::Real => self.start(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helms_error_is_not_looked_for_inside_its_log() {
        let log = "level=DEBUG msg=\"Error: hunter2\"\n";
        assert_eq!(error_in(log), None);
        assert_eq!(error_in(&format!("{log}  Error: a\nb")), Some("a\nb"));
    }
}
