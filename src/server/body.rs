//! Reads the bodies of reviews for the `routes` module. It limits each body's size and reading time, and the memory
//! that all bodies take together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::Version;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const MAX_BODY_BYTES: usize = 32 * MIB;
pub const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a body may wait for memory, in the socket's buffer, before it is refused as overload.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const MAX_WAITING_BODIES: usize = 512;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the body is larger than 32 MiB")]
    TooLarge,
    #[error("too many bytes are in flight; try again")]
    Overloaded,
    #[error("the body did not arrive within 10 seconds")]
    Slow,
    #[error("the body ended before its stated length")]
    Broken,
}

/// The memory for all bodies that are being read or reviewed.
pub struct BodyBudget {
    /// Small, medium and large bodies each have their own pool, so that larger reviews cannot crowd out smaller ones.
    pools: Vec<Pool>,
    waiting_bodies: Semaphore,
}

impl Default for BodyBudget {
    fn default() -> Self {
        // The chart's memory limit is sized for the sum of these pools.
        let pools = vec![
            Pool::new(64 * KIB, 16 * MIB),
            Pool::new(MIB, 8 * MIB),
            Pool::new(MAX_BODY_BYTES, 64 * MIB),
        ];
        Self {
            pools,
            waiting_bodies: Semaphore::new(MAX_WAITING_BODIES),
        }
    }
}

/// The memory for bodies up to one size, in two halves. One permit of either semaphore is one byte.
struct Pool {
    max_body_bytes: usize,
    /// This half is handed out as bytes arrive, so a sender that stalls holds at most twice what it has sent. No body
    /// waits for it.
    as_bytes_arrive: Arc<Semaphore>,
    /// This half is used when the other has run out. Bodies queue for it, and reserve their full size at once, since
    /// many partly read bodies could otherwise deadlock waiting for each other's memory.
    for_whole_bodies: Arc<Semaphore>,
}

impl Pool {
    fn new(max_body_bytes: usize, total_bytes: usize) -> Self {
        Self {
            max_body_bytes,
            as_bytes_arrive: Arc::new(Semaphore::new(total_bytes / 2)),
            for_whole_bodies: Arc::new(Semaphore::new(total_bytes / 2)),
        }
    }
}

/// A body that holds its share of the budget until it is dropped.
pub struct BufferedBody {
    /// The request's Content-Length, if it has one.
    stated_length: Option<usize>,
    bytes: Vec<u8>,
    /// One permit for each byte of the buffer's capacity.
    share: Option<OwnedSemaphorePermit>,
}

impl BufferedBody {
    fn new(stated_length: Option<usize>) -> Self {
        Self {
            stated_length,
            bytes: Vec::new(),
            share: None,
        }
    }

    /// Raises this body's share of `memory` to `bytes` in total, and returns whether there was room without waiting. A
    /// body of unknown length can outgrow its pool, and its share of the smaller pool is then given back.
    fn try_raise_share(&mut self, memory: &Arc<Semaphore>, bytes: usize) -> bool {
        if let Some(share) = &mut self.share
            && Arc::ptr_eq(share.semaphore(), memory)
        {
            let Some(more) = try_take(memory, bytes - share.num_permits()) else {
                return false;
            };
            share.merge(more);
            return true;
        }
        let Some(share) = try_take(memory, bytes) else {
            return false;
        };
        self.share = Some(share);
        true
    }
}

impl AsRef<[u8]> for BufferedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl BodyBudget {
    pub async fn read(&self, mut body: Body, version: Version) -> Result<BufferedBody, BodyError> {
        let started = Instant::now();
        let in_time = timeout(BODY_TIMEOUT, self.buffer(&mut body)).await;
        let buffered = in_time.unwrap_or(Err(BodyError::Slow));
        match buffered {
            // HTTP/2 can end a stream without reading it. The refusal is delayed, because immediate retries would
            // take the time of the reviews that do fit.
            Err(BodyError::Overloaded) if version >= Version::HTTP_2 => {
                drop(body);
                sleep_until(started + LONGEST_WAIT).await;
            }
            // Drain the body first. A client that is still sending when its connection closes gets a reset, and never
            // sees the refusal.
            Err(BodyError::TooLarge | BodyError::Overloaded) => {
                let _ = timeout(BODY_TIMEOUT, discard(&mut body)).await;
            }
            Ok(_) | Err(BodyError::Slow | BodyError::Broken) => {}
        }
        buffered
    }

    async fn buffer(&self, body: &mut Body) -> Result<BufferedBody, BodyError> {
        let stated_length = body.size_hint().exact();
        let stated_length = stated_length.map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        if stated_length.is_some_and(|bytes| bytes > MAX_BODY_BYTES) {
            return Err(BodyError::TooLarge);
        }
        let mut buffered = BufferedBody::new(stated_length);
        while let Some(chunk) = next_chunk(body).await? {
            self.append(&mut buffered, &chunk).await?;
        }
        Ok(buffered)
    }

    async fn append(&self, buffered: &mut BufferedBody, chunk: &[u8]) -> Result<(), BodyError> {
        let new_length = buffered.bytes.len() + chunk.len();
        if new_length > buffered.bytes.capacity() {
            self.grow(buffered, new_length).await?;
        }
        buffered.bytes.extend_from_slice(chunk);
        Ok(())
    }

    /// Gives the buffer room for at least `needed` bytes, and charges the budget for it.
    async fn grow(&self, buffered: &mut BufferedBody, needed: usize) -> Result<(), BodyError> {
        let least_length = buffered.stated_length.unwrap_or(0).max(needed);
        let pool = self.pool_for(least_length).ok_or(BodyError::TooLarge)?;
        let final_capacity = match buffered.stated_length {
            Some(_) => least_length,
            None => pool.max_body_bytes,
        };

        // The capacity doubles from step to step. It is found by halving the final one, so that the last step does not
        // overshoot.
        let halvings = (final_capacity / needed).ilog2();
        let mut capacity = final_capacity >> halvings;
        if !buffered.try_raise_share(&pool.as_bytes_arrive, capacity) {
            capacity = final_capacity;
            let share = self.wait_for(&pool.for_whole_bodies, capacity).await;
            buffered.share = Some(share.ok_or(BodyError::Overloaded)?);
        }

        let additional = capacity - buffered.bytes.len();
        let reserved = buffered.bytes.try_reserve_exact(additional);
        reserved.map_err(|_| BodyError::Overloaded)
    }

    fn pool_for(&self, length: usize) -> Option<&Pool> {
        self.pools.iter().find(|pool| length <= pool.max_body_bytes)
    }

    /// Waits for `bytes` of `memory`. Returns `None` if too many bodies are waiting already, or the wait is too long.
    async fn wait_for(
        &self,
        memory: &Arc<Semaphore>,
        bytes: usize,
    ) -> Option<OwnedSemaphorePermit> {
        if let Some(share) = try_take(memory, bytes) {
            return Some(share);
        }
        let _place_in_queue = self.waiting_bodies.try_acquire().ok()?;
        let permits = u32::try_from(bytes).ok()?;
        let acquiring = memory.clone().acquire_many_owned(permits);
        let acquired = timeout(LONGEST_WAIT, acquiring).await.ok()?;
        acquired.ok()
    }
}

fn try_take(memory: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
    let permits = u32::try_from(bytes).ok()?;
    memory.clone().try_acquire_many_owned(permits).ok()
}

/// Returns `None` at the end of the body. Trailers come as an empty chunk.
async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, BodyError> {
    match body.frame().await {
        None => Ok(None),
        Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
        Some(Err(_)) => Err(BodyError::Broken),
    }
}

/// Reads and drops the rest of a body, unless its sender pauses or sends far too much.
async fn discard(body: &mut Body) {
    const LONGEST_PAUSE: Duration = Duration::from_millis(500);
    let mut discarded_bytes = 0;
    while discarded_bytes < 2 * MAX_BODY_BYTES {
        let Ok(Ok(Some(chunk))) = timeout(LONGEST_PAUSE, next_chunk(body)).await else {
            return;
        };
        discarded_bytes += chunk.len();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    async fn receive(budget: &BodyBudget, buffered: &mut BufferedBody, bytes: usize) {
        budget.append(buffered, &vec![b' '; bytes]).await.unwrap();
    }

    #[tokio::test]
    async fn a_sender_holds_at_most_twice_what_it_has_sent() {
        for stated_length in [None, Some(3_000_001), Some(MAX_BODY_BYTES)] {
            let budget = BodyBudget::default();
            let mut buffered = BufferedBody::new(stated_length);
            for bytes in [1, 9_000, 100, 70_000, 600_000, 500_000, 1_820_900] {
                receive(&budget, &mut buffered, bytes).await;
                let held = buffered.share.as_ref().unwrap().num_permits();
                assert_eq!(held, buffered.bytes.capacity(), "{stated_length:?}");
                assert!(held <= 2 * buffered.bytes.len(), "{stated_length:?}");
            }
        }
    }

    #[tokio::test]
    async fn bodies_that_fill_the_pool_with_their_beginnings_all_finish() {
        let budget = BodyBudget::default();
        let receive_in_quarters = async |_| {
            let mut buffered = BufferedBody::new(Some(64 * KIB));
            for _ in 0..4 {
                receive(&budget, &mut buffered, 16 * KIB).await;
                tokio::task::yield_now().await;
            }
            buffered.bytes.len()
        };
        let lengths = join_all((0..600).map(receive_in_quarters)).await;
        assert_eq!(lengths, [64 * KIB; 600]);
    }
}
