//! What `mend` prints at its end.

use serde::Serialize;

use super::course::{Course, Reason, Verdict};
use super::protection::Protection;
use crate::gitops::{SyncKind, SyncName};
use crate::ops::procedure::{Ending, Summary};

#[derive(Serialize)]
pub struct MendSummary<'a> {
    #[serde(flatten)]
    sync: &'a SyncName,
    result: &'static str,
    reasons: &'a [Reason],
    /// The objects with data that have left Git, and that the sync would have deleted.
    kept: Vec<String>,
    /// The objects with data that keep the annotation until a later run, because no sync has shown if they are in Git.
    #[serde(rename = "stillProtected")]
    still_protected: Vec<String>,
    #[serde(skip)]
    verdict: Option<&'a Verdict>,
}

impl<'a> MendSummary<'a> {
    pub fn new(course: &'a Course, protection: &Protection) -> Self {
        let verdict = course.verdict.as_ref();
        let result = match verdict {
            None => "planned",
            Some(Verdict::NotStuck) => "notStuck",
            Some(Verdict::Synced) => "synced",
            Some(Verdict::Unblocked) => "unblocked",
            Some(Verdict::Declined(_)) => "declined",
            Some(Verdict::StillFails(_) | Verdict::Unanswered(_)) => "stillFails",
        };
        let reasons = match verdict {
            Some(Verdict::Declined(reasons) | Verdict::StillFails(reasons)) => reasons.as_slice(),
            Some(Verdict::Unanswered(reason)) => std::slice::from_ref(reason),
            _ => &[],
        };
        Self {
            sync: course.name(),
            result,
            reasons,
            kept: protection.kept.iter().map(ToString::to_string).collect(),
            still_protected: protection
                .undecided
                .iter()
                .map(ToString::to_string)
                .collect(),
            verdict,
        }
    }
}

impl Summary for MendSummary<'_> {
    fn lines(&self, _ending: Ending) -> Vec<String> {
        let sync = self.sync;
        let headline = match self.verdict {
            Some(Verdict::NotStuck) => format!("{sync} is not stuck."),
            Some(Verdict::Synced) => format!("{sync} has synced."),
            Some(Verdict::Unblocked) if sync.kind == SyncKind::Release => {
                format!("{sync} is no longer blocked. Run your Helm command again.")
            }
            Some(Verdict::Unblocked) => format!("The deletion of {sync} is no longer blocked."),
            Some(Verdict::StillFails(_)) => format!("{sync} still fails."),
            Some(Verdict::Declined(_) | Verdict::Unanswered(_)) | None => {
                format!("{sync} has not been mended.")
            }
        };
        let mut lines = vec![headline];
        let mut reasons = self.reasons.iter().peekable();
        while let Some(reason) = reasons.next() {
            lines.push(format!("  {}", reason.problem));
            if reasons
                .peek()
                .is_none_or(|following| following.next != reason.next)
            {
                lines.push(format!("  next: {}.", reason.next));
            }
        }
        for object in &self.kept {
            lines.push(format!(
                "{object} is no longer in Git. It can hold data, so mend has kept it. Delete it yourself if you do not \
                 need it."
            ));
        }
        for object in &self.still_protected {
            lines.push(format!(
                "{object} stays annotated against pruning, because the next attempt may pass and mend cannot tell yet \
                 whether it is still in Git. Run mend again to finish."
            ));
        }
        lines
    }

    fn leaves_work(&self) -> bool {
        !matches!(
            self.verdict,
            Some(Verdict::NotStuck | Verdict::Synced | Verdict::Unblocked)
        )
    }
}
