//! Markdown for a pull request's comment. Whatever a manifest chose stays text: no link, tag or mention comes of it.

use std::collections::{HashMap, HashSet};

use super::diagnostic::{Accepted, Diagnostic, Diff, FindingsReport, Remark, Severity};
use super::terminal::counted;
use crate::object::text::printable;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;
/// Of the objects that share a paragraph.
const MAX_NAMED: usize = 5;
/// A diff that has less room than this is left out.
const MIN_DIFF_BYTES: usize = 600;
const TITLE: &str = "### gitops-guard";

pub fn render(report: &FindingsReport, summary: &str) -> String {
    let (losses, others): (Vec<_>, Vec<_>) = report
        .unfixed_findings()
        .partition(|finding| finding.loses_data);
    let remarks = |wanted| {
        report
            .remarks()
            .filter(move |(level, _)| *level == wanted)
            .map(|(_, found)| remark(&found))
    };
    let [errors, warnings] =
        [Severity::Error, Severity::Warning].map(|level| remarks(level).collect::<Vec<_>>());
    let verdict = verdict(&losses, &others, errors.len(), warnings.len());
    let sections: [(_, Vec<_>); 5] = [
        ("Data would be lost", paragraphs(&losses)),
        ("A sync would fail", paragraphs(&others)),
        ("Errors", errors),
        ("Not checked", warnings),
        ("Accepted", report.accepted.iter().map(accepted).collect()),
    ];
    let (mut page, mut left_out) = (
        format!("{TITLE}\n\n**{verdict}**\n\n{}.\n", escaped(summary)),
        0,
    );
    for (title, items) in sections {
        for (index, item) in items.iter().enumerate() {
            if left_out > 0 || page.len() + item.len() > MAX_BYTES {
                left_out += 1;
            } else if index == 0 {
                page.extend(["\n#### ", title, "\n\n", item]);
            } else {
                page.push_str(item);
            }
        }
    }
    left_out += add_diffs(&mut page, &report.diffs);
    if left_out > 0 {
        page.extend(["\n", &counted(left_out, "more item"), " did not fit.\n"]);
    }
    page
}

/// For a run that ended before it had a report.
pub fn failure_page(error: &str) -> String {
    format!(
        "{TITLE}\n\n**Nothing was checked.**\n\n{}\n",
        prose(&format!("Error: {}", printable(error, 2_000)))
    )
}

fn verdict(
    losses: &[&Diagnostic],
    failures: &[&Diagnostic],
    errors: usize,
    warnings: usize,
) -> String {
    let objects = |findings: &[&Diagnostic]| {
        counted(
            findings
                .iter()
                .map(|it| &it.object)
                .collect::<HashSet<_>>()
                .len(),
            "object",
        )
    };
    let sentences = [
        (
            !losses.is_empty(),
            format!("The data of {} would be lost.", objects(losses)),
        ),
        (
            !failures.is_empty(),
            format!("{} would fail to sync.", objects(failures)),
        ),
        (
            losses.is_empty() && failures.is_empty(),
            "No loss or failure was found.".to_owned(),
        ),
        (
            errors > 0,
            format!("The check is incomplete: {}.", counted(errors, "error")),
        ),
        (
            warnings > 0,
            format!(
                "Not everything could be checked: {}.",
                counted(warnings, "warning")
            ),
        ),
    ];
    Vec::from_iter(
        sentences
            .into_iter()
            .filter_map(|(holds, sentence)| holds.then_some(sentence)),
    )
    .join(" ")
}

/// One line that has the same effect on many objects is one thing to mend.
fn paragraphs(findings: &[&Diagnostic]) -> Vec<String> {
    let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for finding in findings {
        let key = (
            finding.rule,
            finding.file_location().map(|at| (&at.file, at.line)),
            Vec::from_iter(finding.field.keys()),
        );
        let position = *positions.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(*finding);
    }
    groups
        .iter()
        .filter_map(|group| group.split_first())
        .map(|(first, like)| paragraph(first, like))
        .collect()
}

fn paragraph(finding: &Diagnostic, like: &[&Diagnostic]) -> String {
    let advice: Vec<_> = finding.advice().map(prose).collect();
    let field = if finding.field.0.is_empty() {
        String::new()
    } else {
        code(&finding.field.to_string()) + " "
    };
    let named = Vec::from_iter(
        like.iter()
            .take(MAX_NAMED)
            .map(|it| code(&it.object.to_string())),
    )
    .join(", ");
    let more = match like.len() {
        0 => String::new(),
        count @ ..=MAX_NAMED => format!(" Likewise for {count} more: {named}."),
        count => format!(" Likewise for {count} more, among them {named}."),
    };
    format!(
        "- {}: {field}{}. {}.{more}\n",
        heading(finding),
        escaped(&finding.problem),
        advice.join(". ")
    )
}

/// Gives the number that did not fit. The small ones get their room first, and the large ones share the rest.
fn add_diffs(page: &mut String, diffs: &[Diff]) -> usize {
    let mut by_size: Vec<_> = diffs.iter().enumerate().collect();
    by_size.sort_by_key(|(_, diff)| diff.text.len());
    let (mut room, mut blocks) = (MAX_BYTES.saturating_sub(page.len()), Vec::new());
    for (done, (position, diff)) in by_size.into_iter().enumerate() {
        let block = folded(diff, (room / (diffs.len() - done)).max(MIN_DIFF_BYTES));
        if let Some(left) = room.checked_sub(block.len()) {
            room = left;
            blocks.push((position, block));
        }
    }
    blocks.sort();
    page.extend((!blocks.is_empty()).then_some("\n#### Changes\n"));
    page.extend(blocks.iter().map(|(_, block)| &**block));
    diffs.len() - blocks.len()
}

/// In about `room` bytes at most.
fn folded(Diff { application, text }: &Diff, room: usize) -> String {
    let count = |sign| text.lines().filter(|line| line.starts_with(sign)).count();
    // Markdown does not count within the tag, and a forge finds no mention in code.
    let name = application
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let start = format!(
        "\n<details><summary><code>{name}</code> +{} -{}</summary>\n\n",
        count('+'),
        count('-')
    );
    let fence = "`".repeat(longest_run(text).max(2) + 1);
    let fitting =
        &text[..text.floor_char_boundary(room.saturating_sub(start.len() + 2 * fence.len() + 80))];
    let (kept, cut) = text.split_at(fitting.rfind('\n').map_or(0, |end| end + 1));
    let note = if cut.is_empty() {
        String::new()
    } else {
        format!(
            "# {} did not fit\n",
            counted(cut.lines().count(), "more line")
        )
    };
    format!("{start}{fence}diff\n{kept}{note}{fence}\n\n</details>\n")
}

fn longest_run(text: &str) -> usize {
    text.split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0)
}

fn accepted(Accepted { finding, reason }: &Accepted) -> String {
    format!("- {}: {}\n", heading(finding), escaped(reason))
}

fn remark(
    Remark {
        file,
        line,
        message,
        ..
    }: &Remark,
) -> String {
    format!("- {}: {}\n", place(file, *line), escaped(message))
}

fn heading(finding: &Diagnostic) -> String {
    let at = finding
        .file_location()
        .map(|at| format!(" at {}", place(&at.file, Some(at.line))))
        .unwrap_or_default();
    format!(
        "**{}** {}{at}",
        finding.rule.id,
        code(&finding.object.to_string())
    )
}

fn place(file: &str, line: Option<usize>) -> String {
    code(&format!(
        "{}{}",
        printable(file, 4_096),
        line.map(|line| format!(":{line}")).unwrap_or_default()
    ))
}

/// Text that has commands between backticks.
fn prose(text: &str) -> String {
    let parts = text
        .split('`')
        .enumerate()
        .filter(|(_, part)| !part.is_empty());
    let parts: Vec<_> = parts
        .map(|(index, part)| {
            if index % 2 == 1 {
                code(part)
            } else {
                escaped(part)
            }
        })
        .collect();
    // Two spans that touch would be read as one with a longer fence.
    if text.contains("``") {
        escaped(text)
    } else {
        parts.concat()
    }
}

fn code(text: &str) -> String {
    let longest_run = longest_run(text);
    let (fence, padding) = (
        "`".repeat(longest_run + 1),
        if longest_run > 0 { " " } else { "" },
    );
    [&*fence, padding, text, padding, &fence].concat()
}

fn escaped(text: &str) -> String {
    /// A forge finds mentions, references and addresses after it has removed backslashes. This space parts them.
    const BREAK: &str = "&#8203;";
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '@' | '#' => safe.extend([&*character.to_string(), BREAK]),
            '\\' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' | '|' | '$' => {
                safe.extend(['\\', character])
            }
            '\n' | '\r' => safe.push(' '),
            _ => safe.push(character),
        }
    }
    safe.replace("://", &format!(":{BREAK}//"))
        .replace("www.", &format!("www{BREAK}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(
            escaped("<b>[a](http://x) @b #1 `c`"),
            r"\<b\>\[a\](http:&#8203;//x) @&#8203;b #&#8203;1 \`c\`"
        );
        assert_eq!(code("`a``<b>"), "``` `a``<b> ```");
        assert_eq!(prose("Run `a <b>` on `<c>"), "Run `a <b>` on `<c>`");
        assert_eq!(prose("`a``<b>`"), r"\`a\`\`\<b\>\`");
    }

    #[test]
    fn a_long_report_fits_a_comment() {
        let report = FindingsReport {
            errors: vec![Remark::new("a", None, &"x".repeat(92)); 1_000],
            ..FindingsReport::default()
        };
        let page = render(&report, "1000 errors");
        assert!(
            page.len() < 65_536 && page.ends_with("\n402 more items did not fit.\n"),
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
        let page = render(
            &FindingsReport {
                diffs,
                ..FindingsReport::default()
            },
            "0 findings",
        );
        let small = "<code>&lt;/summary&gt;</code> +1 -0</summary>\n\n````diff\n ```\n+@b\n````\n\n</details>\n";
        assert!(
            (59_000..65_536).contains(&page.len()) && page.ends_with(small),
            "{}",
            page.len()
        );
        assert!(page.contains("+50000 -0") && page.contains(" more lines did not fit\n```\n"));
    }
}
