// TRANSITION: this whole file goes once nothing uses it.
use super::{Authorities, Overlap, Validity};
use std::time::{Duration, SystemTime};
impl Authorities {
    pub fn advance(
        &self,
        now: SystemTime,
        lifetime: Duration,
        settled: bool,
    ) -> anyhow::Result<Option<Self>> {
        self.next_stage(
            now,
            lifetime,
            if settled {
                Overlap::Elapsed
            } else {
                Overlap::Running
            },
        )
    }
}
impl Validity {
    pub fn left(self, now: SystemTime) -> Duration {
        self.time_left(now)
    }
}
