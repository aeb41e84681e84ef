//! A file of manifests, and places in it.

use std::path::Path;

use super::comments::Comments;
use super::inputs::Input;
use super::report::Report;
use crate::manifest::{Contents, ManifestFile, Source};
use crate::output::{Excerpt, Place};

pub struct File {
    pub input: Input,
    pub contents: ManifestFile,
    pub comments: Comments,
}

impl File {
    pub fn read(input: &Input, report: &mut Report) -> Option<Self> {
        Self::parse(input, read_source(input, report)?, report)
    }

    /// Counts the file, and reports it if it is broken.
    pub fn parse(input: &Input, source: Source, report: &mut Report) -> Option<Self> {
        report.summary.files += 1;
        let is_template = is_in_chart(&input.real) && source.text.contains("{{");
        match if is_template { Contents::Template } else { Contents::of(source) } {
            Contents::Parsed(contents) => {
                report.summary.objects += contents.manifests.len();
                report.summary.skipped_documents += contents.others;
                return Some(Self { input: input.clone(), comments: Comments::of(&contents), contents });
            }
            Contents::Template => report.summary.skipped_templates += 1,
            Contents::Broken { line, column, problem } => report.error(&input.name(), Some((line, column)), &problem),
        }
        None
    }

    pub fn place(&self, offset: usize) -> Place {
        let ((line, column), (before, after)) = (self.contents.position(offset), self.contents.excerpt(offset));
        Place { file: self.input.name(), line, column, excerpt: Some(Excerpt { before, after }) }
    }
}

pub fn read_source(input: &Input, report: &mut Report) -> Option<Source> {
    let source = Source::read_argument(&input.path);
    source.inspect_err(|error| report.error(&input.name(), None, &format!("cannot read it: {error}"))).ok()
}

fn is_in_chart(path: &Path) -> bool {
    // The base's chart may be gone from the work tree.
    let is_chart = |templates: &Path| templates.with_file_name("Chart.yaml").is_file() || !templates.exists();
    path.ancestors().any(|folder| folder.ends_with("templates") && is_chart(folder))
}
