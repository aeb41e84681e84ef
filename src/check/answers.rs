//! Applies the `ignore` and `accept-deletion` comments that suppress findings.
//!
//! [`add_findings`] applies `accept-deletion` while it is still known which cluster each finding is about. [`apply`] is
//! the last stage of a comparison, and applies `ignore`.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::comments::{Acceptance, Comments, PREFIX, is_about_deletion};
use super::comparison::Comparison;
use super::report::CheckReport;
use super::surroundings::clusters::{self, is_named, is_one_cluster, roots_fed_by};
use crate::manifest::{Identity, has_manifest_extension};
use crate::model::Rule;
use crate::object::Path as FieldPath;
use crate::object::text::printable;
use crate::output::{Accepted, Diagnostic, Severity};
use crate::render::{Cluster, IN_CLUSTER, Root};
use crate::repo::paths::KUSTOMIZATION_FILE_NAMES;
use crate::repo::{Change, Tree};

/// The most clusters that a finding lists by name.
const MAX_LISTED_CLUSTERS: usize = 10;

type CommentsByFile = BTreeMap<PathBuf, Comments>;

/// A finding, with the root that gives its cluster.
pub struct RootFinding<'a> {
    /// This is `None` if no root is known to apply what the finding is about.
    pub root: Option<Root<'a>>,
    pub finding: Diagnostic,
}

/// An `accept-deletion` comment with its file.
#[derive(Clone, Copy)]
struct FileAcceptance<'a> {
    file: &'a Path,
    comment: &'a Acceptance,
}

/// Adds findings to the report. A deletion that a comment accepts for its cluster goes to the accepted findings.
/// Findings that differ only in their cluster become one.
pub fn add_findings(
    comparison: &Comparison<'_>,
    mut findings: Vec<RootFinding<'_>>,
    report: &mut CheckReport,
) {
    findings.retain(|found| comparison.options.is_rule_enabled(found.finding.rule));
    if findings.is_empty() {
        return;
    }
    let change = comparison.change;
    let comments = read_comments(change, &change.after);
    let acceptances = new_acceptances(change, &comments);

    let mut deletions_by_object: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, RootFinding { finding, .. }) in findings.iter().enumerate() {
        if is_about_deletion(finding.rule) {
            let object = finding.object.to_string();
            deletions_by_object.entry(object).or_default().push(index);
        }
    }
    let mut reasons = vec![None; findings.len()];
    for acceptance in &acceptances {
        let Some(indexes) = deletions_by_object.get(&acceptance.comment.object) else {
            continue;
        };
        let roots: Vec<_> = indexes.iter().map(|&index| findings[index].root).collect();
        let scope = CommentScope::of(comparison, acceptance.file, &roots);
        for &index in indexes {
            if scope.covers(findings[index].root) {
                reasons[index] = Some(acceptance.comment.reason.as_str());
            }
        }
    }

    for merged in merge_clusters(findings, &reasons) {
        match merged.reason {
            Some(reason) => report.found.accepted.push(Accepted {
                reason: reason.to_owned(),
                finding: merged.finding,
            }),
            None => report.found.findings.push(merged.finding),
        }
    }
}

/// The clusters that an `accept-deletion` comment answers for.
enum CommentScope<'a> {
    AllClusters,
    Only {
        /// The cluster whose folder has the comment's file, if there is one.
        folder: Option<String>,
        /// The clusters that the comment's file is applied to.
        clusters: HashSet<&'a Cluster>,
    },
}

impl<'a> CommentScope<'a> {
    /// A comment answers only for the clusters of its own file. The exception is a file that belongs to no cluster in
    /// particular and to none that deletes the object, such as one at the top of the repository. A
    /// comment there answers for all.
    ///
    /// `deleting_roots` are the roots of the findings about the object that the comment names.
    fn of(comparison: &Comparison<'a>, file: &Path, deleting_roots: &[Option<Root<'_>>]) -> Self {
        let folder = Cluster::name_for_file(&comparison.change.after, file);
        let folder = (&*folder != IN_CLUSTER).then(|| folder.to_string());
        let roots = roots_of_comment(comparison, file);
        let clusters: HashSet<&Cluster> = roots.iter().map(|root| root.cluster()).collect();
        let names_a_cluster = folder.is_some() || clusters.iter().any(|cluster| is_named(cluster));
        let is_synced = roots.iter().any(|root| root.is_managed());

        let own = Self::Only { folder, clusters };
        let is_deleted_here = deleting_roots
            .iter()
            .any(|root| root.is_some() && own.covers(*root));
        if names_a_cluster || is_deleted_here {
            return own;
        }
        // A folder that is not known to be a cluster's may be just another part of the cluster that has the object.
        // But what a GitOps tool applies to its own cluster says nothing about a remote one.
        let is_deleted_in_named_cluster = deleting_roots
            .iter()
            .flatten()
            .any(|root| is_named(root.cluster()));
        if is_synced && is_deleted_in_named_cluster {
            return own;
        }
        Self::AllClusters
    }

    fn covers(&self, root: Option<Root<'_>>) -> bool {
        let (Self::Only { folder, clusters }, Some(root)) = (self, root) else {
            return true;
        };
        let cluster = root.cluster();
        folder.as_deref() == Some(&*cluster.name)
            || clusters.iter().any(|own| is_one_cluster(own, cluster))
    }
}

/// The roots that a comment's file belongs to. A file that no root reads belongs to the nearest kustomization above it.
fn roots_of_comment<'a>(comparison: &Comparison<'a>, file: &Path) -> Vec<Root<'a>> {
    let kustomizations = file
        .ancestors()
        .flat_map(|folder| KUSTOMIZATION_FILE_NAMES.map(|name| folder.join(name)));
    let existing = kustomizations.filter(|path| comparison.change.after.is_file(path));
    let mut roots_by_file = [file.to_owned()]
        .into_iter()
        .chain(existing)
        .map(|path| roots_fed_by(comparison.rendering, &path));
    roots_by_file
        .find(|roots| !roots.is_empty())
        .unwrap_or_default()
}

/// What two findings have in common if they differ only in their cluster.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SameFault {
    rule: &'static Rule,
    is_error: bool,
    object: Identity,
    field: FieldPath,
    problem: String,
    file: String,
    line: usize,
}

impl SameFault {
    fn of(finding: &Diagnostic) -> Self {
        let location = finding.file_location();
        Self {
            rule: finding.rule,
            is_error: finding.severity == Severity::Error,
            object: finding.object.clone(),
            field: finding.field.clone(),
            problem: finding.problem.clone(),
            file: location.map(|at| at.file.clone()).unwrap_or_default(),
            line: location.map_or(0, |at| at.line),
        }
    }
}

struct MergedFinding<'r> {
    finding: Diagnostic,
    /// The reason of the comment that accepts the finding, if one does.
    reason: Option<&'r str>,
    clusters: BTreeSet<String>,
}

/// Merges the findings that arise when several clusters share a file. `reasons` has an item for each finding.
fn merge_clusters<'r>(
    findings: Vec<RootFinding<'_>>,
    reasons: &[Option<&'r str>],
) -> Vec<MergedFinding<'r>> {
    let mut labels_by_fault: HashMap<SameFault, HashSet<String>> = HashMap::new();
    for RootFinding { root, finding } in &findings {
        let labels = labels_by_fault.entry(SameFault::of(finding)).or_default();
        labels.extend(root.map(clusters::label));
    }

    let mut merged: Vec<MergedFinding> = Vec::new();
    let mut positions = HashMap::new();
    for (RootFinding { root, finding }, &reason) in findings.into_iter().zip(reasons) {
        let fault = SameFault::of(&finding);
        let is_in_several = labels_by_fault[&fault].len() > 1;
        let cluster = root
            .filter(|root| is_in_several || needs_cluster_name(&finding, *root))
            .map(clusters::label);
        let position = *positions.entry((fault, reason)).or_insert(merged.len());
        if position == merged.len() {
            merged.push(MergedFinding {
                finding,
                reason,
                clusters: BTreeSet::new(),
            });
        }
        merged[position].clusters.extend(cluster);
    }
    for MergedFinding {
        finding, clusters, ..
    } in &mut merged
    {
        finding.problem += &listed(clusters);
    }
    merged
}

/// Whether the root's cluster has a name that the finding does not give yet.
fn needs_cluster_name(finding: &Diagnostic, root: Root<'_>) -> bool {
    is_named(root.cluster()) && !finding.problem.contains(&root.to_string())
}

/// Returns the words that name these clusters at the end of a finding.
fn listed(clusters: &BTreeSet<String>) -> String {
    let shown = clusters.iter().take(MAX_LISTED_CLUSTERS);
    let names = shown.map(String::as_str).collect::<Vec<_>>().join(", ");
    let names = printable(&names, 1_024);
    match clusters.len() {
        0 => String::new(),
        1 => format!("; this affects the cluster {names}"),
        2..=MAX_LISTED_CLUSTERS => format!("; this affects the clusters {names}"),
        count => format!(
            "; this affects the clusters {names} and {} more",
            count - MAX_LISTED_CLUSTERS
        ),
    }
}

/// Moves each finding that an `ignore` comment suppresses to the report's list of accepted findings, and warns of each
/// `accept-deletion` comment that has accepted nothing.
pub fn apply(change: &Change, report: &mut CheckReport) {
    let comments = read_comments(change, &change.after);
    // With no earlier files, every comment looks new, so unused comments are not reported.
    if change.has_before {
        warn_of_unused(change, &new_acceptances(change, &comments), report);
    }

    let comments_by_name: HashMap<String, &Comments> = comments
        .iter()
        .map(|(path, comments)| (change.after.display_name(path), comments))
        .collect();
    for finding in std::mem::take(&mut report.found.findings) {
        let reason = finding.file_location().and_then(|location| {
            let comments = comments_by_name.get(&location.file)?;
            comments.reason_to_ignore(finding.rule.id, location.line)
        });
        match reason {
            Some(reason) => report.found.accepted.push(Accepted {
                reason: reason.to_owned(),
                finding,
            }),
            None => report.found.findings.push(finding),
        }
    }
    let found = &mut report.found;
    found.findings.sort_by_cached_key(place_in_report);
    found
        .accepted
        .sort_by_cached_key(|accepted| place_in_report(&accepted.finding));
}

fn place_in_report(finding: &Diagnostic) -> Option<(String, usize)> {
    let location = finding.file_location()?;
    Some((location.file.clone(), location.line))
}

fn read_comments(change: &Change, tree: &Tree) -> CommentsByFile {
    let mut by_file = CommentsByFile::new();
    for path in tree.files() {
        let is_argument = change.arguments().any(|argument| argument == path);
        if !has_manifest_extension(path) && !is_argument {
            continue;
        }
        if let Ok(file) = tree.read(path)
            && file.contains(PREFIX)
            && let Ok(parsed) = file.parsed()
        {
            by_file.insert(path.to_owned(), Comments::of(parsed));
        }
    }
    by_file
}

/// Returns the `accept-deletion` comments that the change adds. Older comments do not count, since a leftover one would
/// otherwise accept a later deletion of an object with the same name.
///
/// A comment that has only moved to another file is not new. A second copy is, as when a change that was tried in
/// staging is repeated for production.
fn new_acceptances<'a>(change: &Change, later: &'a CommentsByFile) -> Vec<FileAcceptance<'a>> {
    if later.values().all(|file| file.acceptances.is_empty()) {
        return Vec::new();
    }
    let earlier = read_comments(change, &change.before);
    let earlier_comments: HashSet<_> = acceptances_in(&earlier).map(WrittenComment::of).collect();
    let later_comments: HashSet<_> = acceptances_in(later).map(WrittenComment::of).collect();
    let moved: HashSet<_> = earlier_comments
        .difference(&later_comments)
        .map(|gone| (gone.object, gone.reason))
        .collect();
    acceptances_in(later)
        .filter(|acceptance| {
            let written = WrittenComment::of(*acceptance);
            !earlier_comments.contains(&written)
                && !moved.contains(&(written.object, written.reason))
        })
        .collect()
}

/// What identifies an `accept-deletion` comment on both sides of the change, in which its line may differ.
#[derive(PartialEq, Eq, Hash)]
struct WrittenComment<'a> {
    file: &'a Path,
    object: &'a str,
    reason: &'a str,
}

impl<'a> WrittenComment<'a> {
    fn of(acceptance: FileAcceptance<'a>) -> Self {
        Self {
            file: acceptance.file,
            object: &acceptance.comment.object,
            reason: &acceptance.comment.reason,
        }
    }
}

fn acceptances_in(files: &CommentsByFile) -> impl Iterator<Item = FileAcceptance<'_>> {
    files.iter().flat_map(|(file, comments)| {
        let acceptances = comments.acceptances.iter();
        acceptances.map(move |comment| FileAcceptance { file, comment })
    })
}

fn warn_of_unused(change: &Change, acceptances: &[FileAcceptance<'_>], report: &mut CheckReport) {
    let accepted = report.found.accepted.iter();
    let accepted_objects = deleted_objects(accepted.map(|accepted| &accepted.finding));
    let open_objects = deleted_objects(report.found.findings.iter());
    for FileAcceptance { file, comment } in acceptances {
        let object = &comment.object;
        if accepted_objects.contains(object) {
            continue;
        }
        let reason = if open_objects.contains(object) {
            format!("{object} is deleted only in a cluster that this file does not belong to")
        } else {
            format!("no finding is about the deletion of {object}")
        };
        let message = format!("this comment accepts nothing: {reason}");
        let file_name = change.after.display_name(file);
        report.warn(&file_name, Some(comment.position), &message);
    }
}

fn deleted_objects<'a>(findings: impl Iterator<Item = &'a Diagnostic>) -> HashSet<String> {
    findings
        .filter(|finding| is_about_deletion(finding.rule))
        .map(|finding| finding.object.to_string())
        .collect()
}
