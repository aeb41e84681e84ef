//! The format `markdown`: one comment for a pull request. The most serious findings come first, and items that do not
//! fit are only counted. All text from a manifest is escaped by the `markdown_text` module.

use std::collections::{BTreeMap, HashMap};

use super::diagnostic::Diagnostic;
use super::markdown_text::{block_fence, code_span, escaped, escaped_with_code, html_code};
use super::report::{Accepted, Closing, Diff, FindingsReport, Remark};
use super::terminal::{counted, printable_path};
use crate::object::text::printable;

const TITLE: &str = "### gitops-guard";
/// The size limit of the comment. GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;
/// When several objects have the same finding, how many are named after the first.
const MAX_NAMED_OBJECTS: usize = 5;
/// The smallest size to which a diff is truncated. If even that does not fit, the diff is left out.
const MIN_DIFF_BYTES: usize = 600;
/// The bytes reserved in each diff for its closing tags, and for the note that says what was truncated.
const DIFF_FOOTER_BYTES: usize = 80;
const MAX_ERROR_LENGTH: usize = 2_000;

pub fn render(report: &FindingsReport, closing: &Closing) -> String {
    let sorted = report.by_consequence();
    let warnings = report.all_warnings();
    let mut paragraphs = vec![
        TITLE.to_owned(),
        format!("**{}**", escaped(&closing.verdict)),
    ];
    paragraphs.extend(closing.gap.as_deref().map(escaped));
    paragraphs.push(escaped(&format!("{} {}", closing.outcome, closing.work)));

    let mut page = Page {
        text: paragraphs.join("\n\n") + "\n",
        items_left_out: 0,
    };
    page.add_section("Data would be lost", finding_items(&sorted.losses));
    page.add_section(
        "Removals that could not be checked",
        finding_items(&sorted.unseen_removals),
    );
    page.add_section("A sync would fail", finding_items(&sorted.failures));
    page.add_section("Errors", report.errors.iter().map(remark_item));
    page.add_section("Warnings", warnings.iter().map(remark_item));
    page.add_section("Accepted", report.accepted.iter().map(accepted_item));
    page.add_diffs(&report.diffs);
    page.finish()
}

/// The comment for a run that ended with an error before it had a report.
pub fn failure_page(error: &str) -> String {
    let message = format!("Error: {}", printable(error, MAX_ERROR_LENGTH));
    format!(
        "{TITLE}\n\n**Nothing was checked.**\n\n{}\n",
        escaped_with_code(&message)
    )
}

/// A comment that is being written, and kept to about [`MAX_BYTES`].
struct Page {
    text: String,
    items_left_out: usize,
}

impl Page {
    /// A section with no items gets no heading.
    fn add_section(&mut self, title: &str, items: impl IntoIterator<Item = String>) {
        for (index, item) in items.into_iter().enumerate() {
            // Once one item is left out, so are all later ones, which matter less.
            let is_full = self.items_left_out > 0 || self.text.len() + item.len() > MAX_BYTES;
            if is_full {
                self.items_left_out += 1;
                continue;
            }
            if index == 0 {
                self.add_heading(title);
                self.text.push('\n');
            }
            self.text.push_str(&item);
        }
    }

    fn add_heading(&mut self, title: &str) {
        self.text.push_str("\n#### ");
        self.text.push_str(title);
        self.text.push('\n');
    }

    /// The small diffs get their room first, and the large ones share the rest. They are shown in the report's order.
    fn add_diffs(&mut self, diffs: &[Diff]) {
        let mut smallest_first: Vec<usize> = (0..diffs.len()).collect();
        smallest_first.sort_by_key(|&index| diffs[index].text.len());

        let mut room = MAX_BYTES.saturating_sub(self.text.len());
        let mut blocks_by_index = BTreeMap::new();
        for (handled, index) in smallest_first.into_iter().enumerate() {
            let fair_share = room / (diffs.len() - handled);
            let block = collapsed_diff(&diffs[index], fair_share.max(MIN_DIFF_BYTES));
            if block.len() > room {
                self.items_left_out += 1;
                continue;
            }
            room -= block.len();
            blocks_by_index.insert(index, block);
        }

        if !blocks_by_index.is_empty() {
            self.add_heading("Changes");
        }
        for block in blocks_by_index.values() {
            self.text.push_str(block);
        }
    }

    fn finish(self) -> String {
        if self.items_left_out == 0 {
            return self.text;
        }
        let left_out = counted(self.items_left_out, "more item");
        format!("{}\n{left_out} did not fit.\n", self.text)
    }
}

/// The key by which findings are grouped: their rule, source line and field. One line can cause the same finding in
/// many objects, as when several kustomize overlays share a base.
#[derive(PartialEq, Eq, Hash)]
struct Cause<'a> {
    rule: &'static str,
    file: Option<&'a str>,
    line: Option<usize>,
    /// The indexes of list items are left out, since they can differ between the objects.
    field_keys: Vec<&'a str>,
}

impl<'a> Cause<'a> {
    fn of(finding: &'a Diagnostic) -> Self {
        let location = finding.file_location();
        Self {
            rule: finding.rule.id,
            file: location.map(|location| location.file.as_str()),
            line: location.map(|location| location.line),
            field_keys: finding.field.keys().collect(),
        }
    }
}

/// The findings that have one cause, and so need only one fix.
struct FindingGroup<'a> {
    first: &'a Diagnostic,
    others: Vec<&'a Diagnostic>,
}

/// One list item for each cause, in the order of their first findings.
fn finding_items(findings: &[&Diagnostic]) -> Vec<String> {
    let mut groups: Vec<FindingGroup<'_>> = Vec::new();
    let mut group_indexes: HashMap<Cause<'_>, usize> = HashMap::new();
    for &finding in findings {
        let cause = Cause::of(finding);
        if let Some(&index) = group_indexes.get(&cause) {
            groups[index].others.push(finding);
        } else {
            group_indexes.insert(cause, groups.len());
            groups.push(FindingGroup {
                first: finding,
                others: Vec::new(),
            });
        }
    }
    groups.iter().map(group_item).collect()
}

fn group_item(group: &FindingGroup<'_>) -> String {
    let finding = group.first;
    let subject = rule_and_object(finding);
    let mut message = escaped(&finding.problem);
    if !finding.is_about_whole_object() {
        message = format!("{} {message}", code_span(&finding.field.to_string()));
    }
    let advice: Vec<String> = finding
        .advice()
        .into_iter()
        .map(escaped_with_code)
        .collect();
    let likewise = likewise_sentence(&group.others);
    format!("- {subject}: {message}. {}.{likewise}\n", advice.join(". "))
}

/// Names the further objects of a group, after a space. It is empty if there are none.
fn likewise_sentence(others: &[&Diagnostic]) -> String {
    let names: Vec<String> = others
        .iter()
        .take(MAX_NAMED_OBJECTS)
        .map(|finding| code_span(&finding.object.to_string()))
        .collect();
    let names = names.join(", ");
    match others.len() {
        0 => String::new(),
        count @ ..=MAX_NAMED_OBJECTS => format!(" Likewise for {count} more: {names}."),
        count => format!(" Likewise for {count} more, among them {names}."),
    }
}

fn accepted_item(accepted: &Accepted) -> String {
    format!(
        "- {}: {}. The comment says: {}\n",
        rule_and_object(&accepted.finding),
        escaped(&accepted.finding.message()),
        escaped(&accepted.reason)
    )
}

fn remark_item(remark: &Remark) -> String {
    format!(
        "- {}: {}\n",
        file_and_line(&remark.file, remark.line),
        escaped(&remark.message)
    )
}

fn rule_and_object(finding: &Diagnostic) -> String {
    let rule = finding.rule.id;
    let object = code_span(&finding.object.to_string());
    let Some(location) = finding.file_location() else {
        return format!("**{rule}** {object}");
    };
    let place = file_and_line(&location.file, Some(location.line));
    format!("**{rule}** {object} at {place}")
}

fn file_and_line(file: &str, line: Option<usize>) -> String {
    let file = printable_path(file);
    match line {
        Some(line) => code_span(&format!("{file}:{line}")),
        None => code_span(&file),
    }
}

/// A diff that opens on a click. It is cut after a whole line, so that it takes about `room` bytes at most.
fn collapsed_diff(diff: &Diff, room: usize) -> String {
    let text = &diff.text;
    let added = text.lines().filter(|line| line.starts_with('+')).count();
    let removed = text.lines().filter(|line| line.starts_with('-')).count();
    let name = html_code(&diff.application);
    let header = format!("\n<details><summary>{name} +{added} -{removed}</summary>\n\n");
    let fence = block_fence(text);

    let room_for_lines = room.saturating_sub(header.len() + 2 * fence.len() + DIFF_FOOTER_BYTES);
    let fitting = &text[..text.floor_char_boundary(room_for_lines)];
    let end_of_last_line = fitting.rfind('\n').map_or(0, |line_end| line_end + 1);
    let (kept, cut) = text.split_at(end_of_last_line);
    let note = if cut.is_empty() {
        String::new()
    } else {
        format!(
            "# {} did not fit\n",
            counted(cut.lines().count(), "more line")
        )
    };
    format!("{header}{fence}diff\n{kept}{note}{fence}\n\n</details>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_report_fits_a_comment() {
        let report = FindingsReport {
            errors: vec![Remark::at("a", None, &"x".repeat(92)); 1_000],
            ..FindingsReport::default()
        };
        let page = render(&report, &Closing::default());
        assert!(
            page.len() < 65_536 && page.ends_with("\n401 more items did not fit.\n"),
            "{}",
            &page[59_000..]
        );
    }

    #[test]
    fn a_large_diff_leaves_room_for_the_others_and_stays_in_its_fence() {
        let diff = |name: &str, text: String| Diff {
            application: name.to_owned(),
            text,
        };
        let diffs = vec![
            diff("large", "+a\n".repeat(50_000)),
            diff("</summary>", " ```\n+@b\n".to_owned()),
        ];
        let report = FindingsReport {
            diffs,
            ..FindingsReport::default()
        };
        let page = render(&report, &Closing::default());
        let small = "<code>&lt;/summary&gt;</code> +1 -0</summary>\n\n````diff\n ```\n+@b\n````\n\n</details>\n";
        assert!(
            (59_000..65_536).contains(&page.len()) && page.ends_with(small),
            "{}",
            page.len()
        );
        assert!(page.contains("+50000 -0") && page.contains(" more lines did not fit\n```\n"));
    }
}
