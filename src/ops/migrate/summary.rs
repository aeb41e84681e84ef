//! What `migrate` prints at its end.

use serde::Serialize;

use crate::ops::procedure::{Ending, Summary};
use crate::output::counted;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MigrationSummary<'a> {
    pub crd: &'a str,
    pub storage_version: &'a str,
    /// As they are when the command ends.
    pub stored_versions: Vec<String>,
    pub rewritten: usize,
    pub dry_run: bool,
    pub errors: &'a [String],
}

impl MigrationSummary<'_> {
    fn is_trimmed(&self) -> bool {
        let mut versions = self.stored_versions.iter();
        versions.all(|version| version == self.storage_version)
    }

    /// Whether managedFields may still name other versions.
    fn leaves_objects(&self) -> bool {
        !self.errors.is_empty() || (self.dry_run && self.rewritten > 0)
    }

    fn verdict(&self) -> &'static str {
        if !self.is_trimmed() {
            "the old versions are removed from it only after a run without --dry-run or -n has rewritten every object"
        } else if self.leaves_objects() {
            "managedFields still name other versions, until a run without --dry-run has rewritten every object"
        } else {
            "other versions can now be dropped from the CRD"
        }
    }
}

impl Summary for MigrationSummary<'_> {
    fn lines(&self, _ending: Ending) -> Vec<String> {
        let verb = if self.dry_run {
            "would rewrite"
        } else {
            "rewrote"
        };
        let objects = counted(self.rewritten, "object");
        let stored_versions = self.stored_versions.join(", ");
        vec![
            format!(
                "{}: {verb} {objects} in the storage version {}",
                self.crd, self.storage_version
            ),
            format!(
                "status.storedVersions is [{stored_versions}]; {}",
                self.verdict()
            ),
        ]
    }

    fn lines_without_changes(&self) -> Vec<String> {
        self.lines(Ending::NotCarriedOut)
    }

    fn errors(&self) -> &[String] {
        self.errors
    }

    fn leaves_work(&self) -> bool {
        !self.is_trimmed()
    }
}
