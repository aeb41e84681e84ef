//! Reads request bodies within bounds on their size, their time and the memory that all of them take together.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Version;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

const MIB: usize = 1 << 20;
const MAX_BODY: usize = 32 * MIB;
/// The largest body of each class, and the memory that the class shares. Larger reviews cannot crowd out smaller ones,
/// and the chart's memory limit is sized for the sum.
const POOLS: [(usize, usize); 3] = [(64 << 10, 16 * MIB), (MIB, 8 * MIB), (MAX_BODY, 64 * MIB)];
/// A burst waits its turn for this long, in socket buffers, before it counts as overload.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const MAX_WAITING: usize = 512;
pub const BODY_TIMEOUT: Duration = Duration::from_secs(10);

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

pub struct Budget {
    pools: [Pool; 3],
    waiting_room: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        let half = |bytes| Arc::new(Semaphore::new(bytes / 2));
        let pools = POOLS.map(|(largest, bytes)| Pool {
            largest,
            gradual: half(bytes),
            whole: half(bytes),
        });
        Self {
            pools,
            waiting_room: Semaphore::new(MAX_WAITING),
        }
    }
}

/// The memory of one class, in two halves.
struct Pool {
    largest: usize,
    /// Handed out as bytes arrive, so a sender that stalls holds at most twice what it has sent. Nobody waits for it.
    gradual: Arc<Semaphore>,
    /// For when that has run out. It is handed out in turn and for whole bodies, since a crowd of partial ones would
    /// otherwise wait for each other.
    whole: Arc<Semaphore>,
}

pub enum Received {
    /// It came in one piece with its headers, and is still in the connection's own buffer.
    AtOnce(Bytes),
    Buffered(Buffered),
}

/// A body that holds its share of the budget until it is dropped.
#[derive(Default)]
pub struct Buffered {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::AtOnce(bytes) => bytes,
            Self::Buffered(buffered) => &buffered.bytes,
        }
    }
}

impl Budget {
    pub async fn read(&self, mut body: Incoming, version: Version) -> Result<Received, BodyError> {
        let stated = body
            .size_hint()
            .exact()
            .map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let first = next_chunk(&mut body)
            .now_or_never()
            .transpose()?
            .flatten()
            .unwrap_or_default();
        if body.is_end_stream() {
            return Ok(Received::AtOnce(first));
        }
        // Boxed, so that the timers do not add to the size of every request's task.
        Box::pin(self.read_rest(first, body, stated, version))
            .await
            .map(Received::Buffered)
    }

    async fn read_rest(
        &self,
        first: Bytes,
        mut body: Incoming,
        stated: Option<usize>,
        version: Version,
    ) -> Result<Buffered, BodyError> {
        let started = Instant::now();
        let result = timeout(BODY_TIMEOUT, self.buffer(first, &mut body, stated))
            .await
            .unwrap_or(Err(BodyError::Slow));
        match result {
            // A stream can end unread. If it also ended at once, its retries would take the time of those that fit.
            Err(BodyError::Overloaded) if version >= Version::HTTP_2 => {
                drop(body);
                sleep_until(started + LONGEST_WAIT).await;
            }
            Err(BodyError::TooLarge | BodyError::Overloaded) => discard(&mut body).await,
            _ => {}
        }
        result
    }

    async fn buffer(
        &self,
        first: Bytes,
        body: &mut Incoming,
        stated: Option<usize>,
    ) -> Result<Buffered, BodyError> {
        if stated > Some(MAX_BODY) {
            return Err(BodyError::TooLarge);
        }
        let mut buffered = Buffered::default();
        self.append(&mut buffered, first, stated).await?;
        while let Some(chunk) = next_chunk(body).await? {
            self.append(&mut buffered, chunk, stated).await?;
        }
        Ok(buffered)
    }

    async fn append(
        &self,
        buffered: &mut Buffered,
        chunk: Bytes,
        stated: Option<usize>,
    ) -> Result<(), BodyError> {
        let length = buffered.bytes.len() + chunk.len();
        if length > MAX_BODY {
            return Err(BodyError::TooLarge);
        }
        if length > buffered.bytes.capacity() {
            self.grow(buffered, length, stated).await?;
        }
        buffered.bytes.extend_from_slice(&chunk);
        Ok(())
    }

    async fn grow(
        &self,
        buffered: &mut Buffered,
        needed: usize,
        stated: Option<usize>,
    ) -> Result<(), BodyError> {
        let expected = stated.unwrap_or(0).max(needed);
        let pool = self
            .pools
            .iter()
            .find(|pool| expected <= pool.largest)
            .ok_or(BodyError::TooLarge)?;
        let whole = if stated.is_some() {
            expected
        } else {
            pool.largest
        };
        // The last step then lands on the body's own size.
        let mut capacity = whole >> (whole / needed).ilog2();
        if !buffered.extend_share(&pool.gradual, capacity) {
            buffered.share = Some(
                self.wait_for(&pool.whole, whole)
                    .await
                    .ok_or(BodyError::Overloaded)?,
            );
            capacity = whole;
        }
        buffered
            .bytes
            .try_reserve_exact(capacity - buffered.bytes.len())
            .map_err(|_| BodyError::Overloaded)
    }

    async fn wait_for(&self, pool: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
        if let Some(share) = take(pool, bytes) {
            return Some(share);
        }
        let _place = self.waiting_room.try_acquire().ok()?;
        timeout(
            LONGEST_WAIT,
            pool.clone().acquire_many_owned(bytes.try_into().ok()?),
        )
        .await
        .ok()?
        .ok()
    }
}

impl Buffered {
    /// Returns whether the pool had room for a share of `bytes` in all.
    fn extend_share(&mut self, pool: &Arc<Semaphore>, bytes: usize) -> bool {
        match self
            .share
            .as_mut()
            .filter(|share| Arc::ptr_eq(share.semaphore(), pool))
        {
            Some(share) => take(pool, bytes - share.num_permits()).map(|more| share.merge(more)),
            None => take(pool, bytes).map(|share| self.share = Some(share)),
        }
        .is_some()
    }
}

fn take(pool: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
    pool.clone()
        .try_acquire_many_owned(bytes.try_into().ok()?)
        .ok()
}

async fn next_chunk(body: &mut Incoming) -> Result<Option<Bytes>, BodyError> {
    let frame = body
        .frame()
        .await
        .transpose()
        .map_err(|_| BodyError::Broken)?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// A client that is still sending when the connection closes gets a reset, and never sees the refusal.
async fn discard(body: &mut Incoming) {
    const PATIENCE: Duration = Duration::from_millis(500);
    let mut left = 2 * MAX_BODY;
    let drain = async {
        while let Ok(Ok(Some(chunk))) = timeout(PATIENCE, next_chunk(body)).await
            && chunk.len() < left
        {
            left -= chunk.len();
        }
    };
    let _ = timeout(BODY_TIMEOUT, drain).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn sent(budget: &Budget, buffered: &mut Buffered, bytes: usize, stated: Option<usize>) {
        budget
            .append(buffered, vec![b' '; bytes].into(), stated)
            .await
            .unwrap();
    }

    #[tokio::test]
    async fn a_sender_holds_at_most_twice_what_it_has_sent() {
        for stated in [None, Some(3_000_001), Some(MAX_BODY)] {
            let (budget, mut buffered) = (Budget::default(), Buffered::default());
            for chunk in [1, 9_000, 100, 70_000, 600_000, 500_000, 1_820_900] {
                sent(&budget, &mut buffered, chunk, stated).await;
                let held = buffered.share.as_ref().unwrap().num_permits();
                assert!(
                    held == buffered.bytes.capacity() && held <= 2 * buffered.bytes.len(),
                    "{held} of {stated:?}"
                );
            }
        }
    }

    #[tokio::test]
    async fn bodies_that_fill_the_pool_with_their_beginnings_all_finish() {
        let budget = Budget::default();
        let send = async |_| {
            let mut buffered = Buffered::default();
            for _ in 0..4 {
                sent(&budget, &mut buffered, 16 << 10, Some(64 << 10)).await;
                tokio::task::yield_now().await;
            }
            buffered.bytes.len()
        };
        assert_eq!(
            futures_util::future::join_all((0..600).map(send)).await,
            [64 << 10; 600]
        );
    }
}
