//! Markdown for a pull request's comment. Whatever a manifest chose stays text: no link, tag or mention comes of it.

use super::diagnostic::{Accepted, Diagnostic, Remark, Report, Severity};
use super::terminal::counted;
use crate::object::text::printable;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;

pub fn render(report: &Report, summary: &str) -> String {
    let (losses, others): (Vec<_>, Vec<_>) = report.open().partition(|finding| finding.loses_data);
    let remarks = |wanted| report.remarks().filter(move |(level, _)| *level == wanted).map(|(_, found)| remark(&found));
    let sections: [(_, Vec<_>); 5] = [
        ("Data would be lost", losses.into_iter().map(finding).collect()),
        ("A sync would fail", others.into_iter().map(finding).collect()),
        ("Errors", remarks(Severity::Error).collect()),
        ("Not checked", remarks(Severity::Warning).collect()),
        ("Accepted", report.accepted.iter().map(accepted).collect()),
    ];
    let (mut page, mut left_out) = (format!("### gitops-guard\n\n{}.\n", escaped(summary)), 0);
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
    if left_out > 0 {
        page.extend(["\n", &counted(left_out, "more item"), " did not fit.\n"]);
    }
    page
}

fn finding(finding: &Diagnostic) -> String {
    let advice: Vec<_> = finding.advice().map(prose).collect();
    let field = if finding.field.0.is_empty() { String::new() } else { code(&finding.field.to_string()) + " " };
    format!("- {}: {field}{}. {}.\n", heading(finding), escaped(&finding.problem), advice.join(". "))
}

fn accepted(Accepted { finding, reason }: &Accepted) -> String {
    format!("- {}: {}\n", heading(finding), escaped(reason))
}

fn remark(Remark { file, line, message, .. }: &Remark) -> String {
    format!("- {}: {}\n", place(file, *line), escaped(message))
}

fn heading(finding: &Diagnostic) -> String {
    let at = finding.place().map(|at| format!(" at {}", place(&at.file, Some(at.line)))).unwrap_or_default();
    format!("**{}** {}{at}", finding.rule.id, code(&finding.object.to_string()))
}

fn place(file: &str, line: Option<usize>) -> String {
    code(&format!("{}{}", printable(file, 4_096), line.map(|line| format!(":{line}")).unwrap_or_default()))
}

/// Text that has commands between backticks.
fn prose(text: &str) -> String {
    let parts = text.split('`').enumerate().filter(|(_, part)| !part.is_empty());
    let parts: Vec<_> = parts.map(|(index, part)| if index % 2 == 1 { code(part) } else { escaped(part) }).collect();
    // Two spans that touch would be read as one with a longer fence.
    if text.contains("``") { escaped(text) } else { parts.concat() }
}

fn code(text: &str) -> String {
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    [&*fence, padding, text, padding, &fence].concat()
}

fn escaped(text: &str) -> String {
    /// A forge finds mentions, references and addresses after it has removed backslashes. This space parts them.
    const BREAK: &str = "&#8203;";
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '@' | '#' => safe.extend([&*character.to_string(), BREAK]),
            '\\' | '`' | '*' | '_' | '~' | '[' | ']' | '<' | '>' | '&' | '|' | '$' => safe.extend(['\\', character]),
            '\n' | '\r' => safe.push(' '),
            _ => safe.push(character),
        }
    }
    safe.replace("://", &format!(":{BREAK}//")).replace("www.", &format!("www{BREAK}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(escaped("<b>[a](http://x) @b #1 `c`"), r"\<b\>\[a\](http:&#8203;//x) @&#8203;b #&#8203;1 \`c\`");
        assert_eq!(code("`a``<b>"), "``` `a``<b> ```");
        assert_eq!(prose("Run `a <b>` on `<c>"), "Run `a <b>` on `<c>`");
        assert_eq!(prose("`a``<b>`"), r"\`a\`\`\<b\>\`");
    }

    #[test]
    fn a_long_report_fits_a_comment() {
        let report = Report { errors: vec![Remark::new("a", None, &"x".repeat(92)); 1_000], ..Report::default() };
        let page = render(&report, "1000 errors");
        assert!(page.len() < 65_536 && page.ends_with("\n401 more items did not fit.\n"), "{}", &page[59_000..]);
    }
}
