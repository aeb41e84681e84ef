//! Bounds the memory that reviews need while the engine works on them. The `routes` module sends each heavy (large)
//! review through here.
//!
//! The index, the comparisons and the findings grow with the number of values, not with the number of bytes. A body
//! full of short keys needs ten times its own size, so such reviews run one at a time.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::task::LocalPoolHandle;

// Up to these two limits, a review takes a few milliseconds and megabytes at most.
const MAX_LIGHT_BYTES: usize = 1 << 20;
const MAX_LIGHT_VALUES: usize = 1 << 15;

/// The limit on the keys and values in a body. Two objects of etcd's maximum size, 1.5 MiB, stay below it even at two
/// bytes for each.
const MAX_KEYS_AND_VALUES: usize = 2_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HeavyError {
    #[error("the body has more than 2,000,000 keys and values")]
    TooManyValues,
    #[error("the review was cut short")]
    CutShort,
}

/// Whether the body has too many bytes or values for a light review. Values are estimated by counting commas, including
/// those in strings, which errs on the safe side.
pub fn is_heavy(body: &[u8]) -> bool {
    body.len() > MAX_LIGHT_BYTES || memchr::memchr_iter(b',', body).count() > MAX_LIGHT_VALUES
}

/// Runs one heavy review at a time, away from the threads that answer the light ones.
pub struct HeavyQueue {
    turn: Arc<Semaphore>,
    /// The work is always on one thread, because the allocator keeps freed memory for each thread.
    thread: LocalPoolHandle,
}

impl Default for HeavyQueue {
    fn default() -> Self {
        Self {
            turn: Arc::new(Semaphore::new(1)),
            thread: LocalPoolHandle::new(1),
        }
    }
}

impl HeavyQueue {
    /// Waits for a turn, and then calls `review` with the body. The queue needs no bound of its own, since each body in
    /// it holds its share of the budget for bodies.
    pub async fn run<T: Send + 'static>(
        &self,
        body: impl AsRef<[u8]> + Send + 'static,
        review: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<T, HeavyError> {
        let turn = self.turn.clone().acquire_owned().await;
        let turn = turn.map_err(|_| HeavyError::CutShort)?;
        let work = self.thread.spawn_pinned(|| async move {
            // The task owns the permit, because the task keeps running if the client disconnects.
            let _turn = turn;
            let answer = if count_keys_and_values(body.as_ref()) > MAX_KEYS_AND_VALUES {
                Err(HeavyError::TooManyValues)
            } else {
                Ok(review(body.as_ref()))
            };
            drop(body);
            // Return freed pages now. The allocator would keep them for seconds, and they count against the memory
            // limit.
            mimalloc::collect(true);
            answer
        });
        work.await.map_err(|_| HeavyError::CutShort)?
    }
}

/// Counts a colon for each key and a comma for each value, without parsing the text.
fn count_keys_and_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b':' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::time::Duration;

    use futures_util::future::join_all;

    use super::*;

    #[test]
    fn what_is_in_a_string_is_no_value() {
        assert_eq!(count_keys_and_values(br#"{"a,:\",:":"\\","b":[1,2]}"#), 4);
    }

    #[test]
    fn a_review_is_heavy_by_its_bytes_or_by_its_values() {
        assert!(!is_heavy(&b"a".repeat(MAX_LIGHT_BYTES)));
        assert!(is_heavy(&b"a".repeat(MAX_LIGHT_BYTES + 1)));
        assert!(is_heavy(&b"1,".repeat(MAX_LIGHT_VALUES + 1)));
    }

    #[tokio::test]
    async fn heavy_reviews_take_turns() {
        static IS_BUSY: AtomicBool = AtomicBool::new(false);
        fn runs_alone(_body: &[u8]) -> bool {
            let was_busy = IS_BUSY.swap(true, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(5));
            let is_still_busy = IS_BUSY.swap(false, Ordering::SeqCst);
            !was_busy && is_still_busy
        }
        let queue = HeavyQueue::default();
        for ran_alone in join_all((0..8).map(|_| queue.run(b"{}", runs_alone))).await {
            assert_eq!(ran_alone, Ok(true));
        }
    }
}
