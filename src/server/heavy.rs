//! Bounds the memory that reviews need while they are judged.
//!
//! The index, the comparisons and the findings grow with the number of values, not with the number of bytes. A body
//! full of short keys needs ten times its own size, so such reviews take turns.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::task::LocalPoolHandle;

/// Up to these, a review takes a few milliseconds and megabytes at most.
const LIGHT_BYTES: usize = 1 << 20;
const LIGHT_VALUES: usize = 1 << 15;
/// Two objects of the 1.5 MiB that etcd stores have fewer, even at two bytes for each.
const MAX_KEYS_AND_VALUES: usize = 2_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unjudged {
    #[error("the body has more than 2,000,000 keys and values")]
    TooManyValues,
    #[error("the review was cut short")]
    CutShort,
}

/// Commas in strings count too, which errs on the safe side.
pub fn is_heavy(body: &[u8]) -> bool {
    body.len() > LIGHT_BYTES || (body.len() > 2 * LIGHT_VALUES && count(b',', body) > LIGHT_VALUES)
}

/// Runs one heavy review at a time, away from the threads that answer the light ones.
pub struct Lane {
    turn: Arc<Semaphore>,
    /// Always the same one, since the allocator keeps freed memory for each.
    thread: LocalPoolHandle,
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            turn: Semaphore::new(1).into(),
            thread: LocalPoolHandle::new(1),
        }
    }
}

impl Lane {
    /// The queue needs no bound of its own, since each body in it holds its share of the budget for bodies.
    pub async fn judge<B, T>(
        &self,
        body: B,
        judge: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T, Unjudged>
    where
        B: AsRef<[u8]> + Send + 'static,
        T: Send + 'static,
    {
        let turn = self
            .turn
            .clone()
            .acquire_owned()
            .await
            .map_err(|_| Unjudged::CutShort)?;
        // The work goes on if the client leaves, so the turn goes with the work.
        let work = self.thread.spawn_pinned(|| async move {
            let _turn = turn;
            let fits = !has_more_than(MAX_KEYS_AND_VALUES, body.as_ref());
            let verdict = fits
                .then(|| judge(body.as_ref()))
                .ok_or(Unjudged::TooManyValues);
            drop(body);
            // The allocator would keep the freed pages for seconds, and they count against the container's limit.
            mimalloc::collect(true);
            verdict
        });
        work.await.map_err(|_| Unjudged::CutShort)?
    }
}

fn count(byte: u8, text: &[u8]) -> usize {
    memchr::memchr_iter(byte, text).count()
}

/// A colon stands for a key, and a comma for a value.
fn has_more_than(limit: usize, json: &[u8]) -> bool {
    if count(b',', json) + count(b':', json) <= limit {
        return false;
    }
    let (mut bytes, mut in_string, mut found) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next().filter(|_| found <= limit) {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b':' if !in_string => found += 1,
            _ => {}
        }
    }
    found > limit
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn what_is_in_a_string_is_no_value() {
        let json = br#"{"a,:\",:":"\\","b":[1,2]}"#;
        assert_eq!(
            [3, 4].map(|limit| has_more_than(limit, json)),
            [true, false]
        );
    }

    #[test]
    fn a_review_is_heavy_by_its_bytes_or_by_its_values() {
        let bodies = [
            "a".repeat(LIGHT_BYTES),
            "a".repeat(LIGHT_BYTES + 1),
            "1,".repeat(LIGHT_VALUES + 1),
        ];
        assert_eq!(
            bodies.map(|body| is_heavy(body.as_bytes())),
            [false, true, true]
        );
    }

    #[tokio::test]
    async fn heavy_reviews_take_turns() {
        static BUSY: AtomicBool = AtomicBool::new(false);
        let was_alone = |_: &[u8]| {
            let was_busy = BUSY.swap(true, Ordering::SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(5));
            BUSY.swap(false, Ordering::SeqCst) && !was_busy
        };
        let lane = Lane::default();
        let verdicts =
            futures_util::future::join_all([b"{}"; 8].map(|body| lane.judge(body, was_alone)))
                .await;
        assert_eq!(verdicts, [(); 8].map(|()| Ok(true)));
    }
}
