//! A removal whose effect could not be checked, and the finding that it becomes.

use crate::check::answers::RootFinding;
use crate::check::comparison::Comparison;
use crate::check::judge::how_to_accept;
use crate::check::report::CheckReport;
use crate::manifest::Identity;
use crate::model::Finding;
use crate::object::Path as FieldPath;
use crate::output::{Diagnostic, FileLocation, Location, Severity};
use crate::render::Root;
use crate::rules::manifests::UNSEEN_REMOVAL;

pub struct UnseenRemoval<'a> {
    /// The earlier root that is removed or loses something. There is none for a file that no known root reads.
    pub root: Option<Root<'a>>,
    /// What the finding and the comment that accepts it call the removed thing.
    pub subject: Identity,
    /// What happens to it, as the rest of a sentence that starts with the subject.
    pub what_happens: String,
    pub location: FileLocation,
}

/// The subject for something that is no Kubernetes object, such as a file.
pub fn subject_named(kind: &str, name: String) -> Identity {
    Identity {
        group: String::new(),
        kind: kind.to_owned(),
        namespace: String::new(),
        name,
    }
}

impl<'a> UnseenRemoval<'a> {
    /// Also records the removal as a gap in `report`.
    pub fn into_finding(
        self,
        comparison: &Comparison<'a>,
        report: &mut CheckReport,
    ) -> RootFinding<'a> {
        let Self {
            root,
            subject,
            what_happens,
            location,
        } = self;
        let settings = &comparison.options.rendering;
        report
            .summary
            .applications_not_seen
            .extend(root.map(|root| root.to_string()));
        if settings.require_render {
            let message = format!(
                "{subject} {what_happens}, and --require-render allows nothing that is not seen"
            );
            report.remark_at(Severity::Error, &location, &message);
        }

        let problem = format!("{what_happens}, so a sync may delete data");
        let can_be_built = root.is_some_and(|root| root.plan().has_chart || root.uses_kustomize());
        let first_step = if settings.render || !can_be_built {
            "Make sure that it holds no data that you need"
        } else {
            "Run with --render to learn what it holds"
        };
        let remedy = format!("{first_step}. If it may go, {}", how_to_accept(&subject));
        let finding = Finding::at(&UNSEEN_REMOVAL, FieldPath::default(), problem, remedy);
        RootFinding {
            root,
            finding: Diagnostic::of(&finding, Location::File(location), subject),
        }
    }
}
