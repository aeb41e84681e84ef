use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const SLOTS: u16 = 8_192;

/// Lets a few of each key through in a period, in constant memory. Keys that share a slot evict each other, which
/// errs on the side of letting through.
pub struct Throttle {
    burst: u32,
    period: Duration,
    slots: Box<[Mutex<Option<Slot>>]>,
}

struct Slot {
    key: u64,
    since: Instant,
    seen: u32,
}

impl Throttle {
    pub fn new(burst: u32, period: Duration) -> Self {
        Self {
            burst,
            period,
            slots: (0..SLOTS).map(|_| Mutex::default()).collect(),
        }
    }

    /// If this one may pass, gives how many were held back since the last that did.
    pub fn admit(&self, key: u64, now: Instant) -> Option<u32> {
        let index = usize::try_from(key % u64::from(SLOTS)).ok()?;
        let mut slot = self.slots[index]
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let held_back = match slot.as_mut().filter(|slot| slot.key == key) {
            Some(slot) if now.duration_since(slot.since) < self.period => {
                slot.seen = slot.seen.saturating_add(1);
                return (slot.seen <= self.burst).then_some(0);
            }
            Some(slot) => slot.seen.saturating_sub(self.burst),
            None => 0,
        };
        *slot = Some(Slot {
            key,
            since: now,
            seen: 1,
        });
        Some(held_back)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passes_a_burst_and_later_tells_what_it_held_back() {
        let (throttle, now) = (Throttle::new(2, Duration::from_mins(1)), Instant::now());
        assert_eq!(
            [7; 5].map(|key| throttle.admit(key, now)),
            [Some(0), Some(0), None, None, None]
        );
        assert_eq!(throttle.admit(8, now), Some(0));
        assert_eq!(throttle.admit(7, now + Duration::from_mins(1)), Some(3));
    }
}
