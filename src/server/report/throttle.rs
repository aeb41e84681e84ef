//! Limits how often the reporter repeats itself. A GitOps tool retries a faulty write for as long as the fault is in Git.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const SLOT_COUNT: u16 = 8_192;

/// Lets the first few reports about each subject pass in each period.
///
/// Clients choose the subjects, so the throttle is a table of fixed size. Two subjects that share a slot evict each
/// other, which errs on the side of letting reports pass.
pub struct Throttle {
    reports_per_period: u32,
    period: Duration,
    slots: Vec<Mutex<Option<Tally>>>,
}

/// The reports about one subject in its current period.
struct Tally {
    subject_hash: u64,
    period_start: Instant,
    reports: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Throttled {
    /// The report may be made. `suppressed` is how many were suppressed since the last report.
    Pass {
        suppressed: u32,
    },
    Suppress,
}

impl Throttle {
    pub fn new(reports_per_period: u32, period: Duration) -> Self {
        Self {
            reports_per_period,
            period,
            slots: (0..SLOT_COUNT).map(|_| Mutex::default()).collect(),
        }
    }

    /// Counts one report about `subject`, and says whether to make it.
    pub fn check(&self, subject: impl Hash, now: Instant) -> Throttled {
        let subject_hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(subject);
        let position = usize::try_from(subject_hash % u64::from(SLOT_COUNT)).unwrap_or(0);
        let slot = self.slots[position].lock();
        let mut slot = slot.unwrap_or_else(PoisonError::into_inner);

        let mut suppressed = 0;
        if let Some(tally) = slot.as_mut()
            && tally.subject_hash == subject_hash
        {
            if now.duration_since(tally.period_start) < self.period {
                tally.reports = tally.reports.saturating_add(1);
                if tally.reports > self.reports_per_period {
                    return Throttled::Suppress;
                }
                return Throttled::Pass { suppressed: 0 };
            }
            suppressed = tally.reports.saturating_sub(self.reports_per_period);
        }
        *slot = Some(Tally {
            subject_hash,
            period_start: now,
            reports: 1,
        });
        Throttled::Pass { suppressed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_a_burst_and_later_tells_what_it_held_back() {
        let period = Duration::from_mins(1);
        let throttle = Throttle::new(2, period);
        let now = Instant::now();
        for _ in 0..2 {
            assert_eq!(throttle.check(7, now), Throttled::Pass { suppressed: 0 });
        }
        for _ in 0..3 {
            assert_eq!(throttle.check(7, now), Throttled::Suppress);
        }
        assert_eq!(throttle.check(8, now), Throttled::Pass { suppressed: 0 });
        let in_next_period = throttle.check(7, now + period);
        assert_eq!(in_next_period, Throttled::Pass { suppressed: 3 });
    }
}
