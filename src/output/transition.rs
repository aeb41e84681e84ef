// TRANSITION: this whole file goes once nothing uses it.
use super::{Diagnostic, FileLocation, FindingsReport};
impl Diagnostic {
    pub fn place(&self) -> Option<&FileLocation> {
        self.file_location()
    }
}
impl FindingsReport {
    pub fn faults(&self) -> impl Iterator<Item = &Diagnostic> {
        self.failing_findings()
    }
    pub fn open(&self) -> impl Iterator<Item = &Diagnostic> {
        self.unfixed_findings()
    }
}

impl super::Remark {
    pub fn new(file: &str, position: Option<(usize, usize)>, message: &str) -> Self {
        Self::at(
            file,
            position.map(|(line, column)| crate::manifest::Position { line, column }),
            message,
        )
    }
}
