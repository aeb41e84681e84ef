// TRANSITION: the new names here move to their own files, and the old ones go.
use super::{Authorities, Validity};
use std::time::{Duration, SystemTime};
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Running,
    Elapsed,
}
impl Authorities {
    pub fn next_stage(
        &self,
        now: SystemTime,
        lifetime: Duration,
        overlap: Overlap,
    ) -> anyhow::Result<Option<Self>> {
        self.advance(now, lifetime, overlap == Overlap::Elapsed)
    }
}
impl Validity {
    pub fn left(self, now: SystemTime) -> Duration {
        self.time_left(now)
    }
}
