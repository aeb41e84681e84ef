//! Prints the findings of `stuck`.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::finding::Finding;
use crate::object::text::printable;
use crate::ops::sync::time_since;
use crate::output::{self, BAD, BOLD, Format, counted};

/// A tool's error can take 32 kilobytes. The JSON output has all of it.
const MAX_LINE_BYTES: usize = 1_000;

pub fn print(findings: &[Finding], errors: &[String], format: Format) -> Result<()> {
    if format == Format::Json {
        return output::print_json(&json!({"stuck": findings, "errors": errors}));
    }
    let mut text: String = findings.iter().map(paragraph).collect();
    text.push_str(&output::error_lines(errors));
    text.push_str(&last_line(findings.len(), errors.len()));
    output::print(&text)
}

fn last_line(findings: usize, errors: usize) -> String {
    let count = match findings {
        0 if errors == 0 => "Nothing is stuck".to_owned(),
        0 => "No stuck sync was found".to_owned(),
        1 => "1 sync is stuck".to_owned(),
        _ => format!("{findings} syncs are stuck"),
    };
    if errors == 0 {
        return format!("{count}.\n");
    }
    let errors = counted(errors, "error");
    format!("{count}, but a part of the cluster could not be checked because of {errors}.\n")
}

fn paragraph(finding: &Finding) -> String {
    let since = match finding.since {
        Some(since) => format!(", since {since} ({} ago)", rounded(time_since(since))),
        None => String::new(),
    };
    let mut lines = vec![format!("{BOLD}{}{BOLD:#}{since}", finding.sync)];
    for cause in &finding.causes {
        let problem = printable(&cause.problem, MAX_LINE_BYTES);
        lines.push(match &cause.object {
            Some(object) => format!("  {object}: {problem}"),
            None => format!("  {problem}"),
        });
    }
    for outage in &finding.down {
        lines.push(format!("  {BAD}down{BAD:#}: {outage}"));
    }
    for waiting in &finding.waiting {
        lines.push(format!("  holds up {waiting}"));
    }
    for note in &finding.notes {
        lines.push(format!("  note: {}.", printable(note, MAX_LINE_BYTES)));
    }
    lines.push(format!(
        "  next: {}",
        printable(&finding.next, MAX_LINE_BYTES)
    ));
    lines.join("\n") + "\n\n"
}

/// The time in its largest whole unit, as in `12m`.
fn rounded(time: Duration) -> String {
    let seconds = time.as_secs();
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3_600 => format!("{}m", seconds / 60),
        3_600..86_400 => format!("{}h", seconds / 3_600),
        _ => format!("{}d", seconds / 86_400),
    }
}
