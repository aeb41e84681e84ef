//! Text for a terminal.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::diagnostic::{
    Accepted, Diagnostic, Diff, Excerpt, FileLocation, FindingsReport, FixState, Remark, Severity,
};
use super::terminal::{BAD, BOLD, DOUBTFUL, GOOD};
use crate::object::text::printable;

pub struct Human<'a>(pub &'a FindingsReport);

impl fmt::Display for Human<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Diff { application, text } in &self.0.diffs {
            writeln!(f, "{BOLD}{application}{BOLD:#}\n{text}")?;
        }
        self.0
            .failing_findings()
            .try_for_each(|finding| finding.fmt(f))?;
        for Accepted { finding, reason } in &self.0.accepted {
            let place = finding
                .file_location()
                .map(|place| heading(&place.file, Some((place.line, place.column))) + " ");
            let (rule, object) = (finding.rule.id, &finding.object);
            writeln!(
                f,
                "{}{GOOD}accepted{GOOD:#}: {rule}: {object}: {reason}",
                place.unwrap_or_default()
            )?;
        }
        for (
            level,
            Remark {
                file,
                line,
                column,
                message,
            },
        ) in self.0.remarks()
        {
            let style = if level == Severity::Error {
                BAD
            } else {
                DOUBTFUL
            };
            writeln!(
                f,
                "{} {style}{level}{style:#}: {message}",
                heading(&file, line.zip(column))
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rule, object) = (self.rule.id, &self.object);
        // Objects of a cluster are listed under what syncs them.
        let Some(place) = self.file_location() else {
            writeln!(f, "  {object}: {}", self.message())?;
            return self
                .advice()
                .try_for_each(|advice| writeln!(f, "    {advice}"));
        };
        let heading = heading(&place.file, Some((place.line, place.column)));
        if self.state == FixState::Fixed {
            return writeln!(
                f,
                "{heading} {GOOD}fixed{GOOD:#}: {object}: removed {}",
                self.field
            );
        }
        let advice = self
            .advice()
            .map(|advice| Level::NOTE.no_name().message(format!("{advice}.")));
        let group = Group::with_level(Level::ERROR)
            .elements(snippet(place))
            .elements(advice);
        writeln!(
            f,
            "{heading} {BAD}{rule}{BAD:#}: {object}: {}",
            self.message()
        )?;
        writeln!(f, "{}\n", Renderer::styled().render(&[group]))
    }
}

fn heading(file: &str, position: Option<(usize, usize)>) -> String {
    let position = position
        .map(|(line, column)| format!(":{line}:{column}"))
        .unwrap_or_default();
    format!("{BOLD}{}{position}:{BOLD:#}", printable(file, 4_096))
}

fn snippet(place: &FileLocation) -> Option<Snippet<'_, annotate_snippets::Annotation<'_>>> {
    let Excerpt { before, after } = place.excerpt.as_ref()?;
    let key = before.len()..before.len() + after.find(':').unwrap_or(after.len());
    Some(
        Snippet::source([&**before, after].concat())
            .line_start(place.line)
            .annotation(AnnotationKind::Primary.span(key)),
    )
}
