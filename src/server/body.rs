//! Reads request bodies within bounds on their size, their time and the memory that all of them take together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const MIB: usize = 1 << 20;
const MAX_BODY: usize = 32 * MIB;
/// The largest body of each class, and the memory that the class shares. Larger reviews cannot crowd out smaller ones,
/// and the chart's memory limit is sized for the sum.
const POOLS: [(usize, usize); 3] = [(64 << 10, 16 * MIB), (MIB, 8 * MIB), (MAX_BODY, 64 * MIB)];
/// A burst waits its turn for this long, in socket buffers, before it counts as overload.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const MAX_WAITING: usize = 256;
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
    pools: [(usize, Arc<Semaphore>); 3],
    waiting_room: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        let pools = POOLS.map(|(largest, bytes)| (largest, Semaphore::new(bytes).into()));
        Self { pools, waiting_room: Semaphore::new(MAX_WAITING) }
    }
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

impl Received {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::AtOnce(bytes) => bytes,
            Self::Buffered(buffered) => &buffered.bytes,
        }
    }
}

impl Budget {
    pub async fn read(&self, mut body: Body) -> Result<Received, BodyError> {
        let stated = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let first = next_chunk(&mut body).now_or_never().transpose()?.flatten().unwrap_or_default();
        if body.is_end_stream() {
            return Ok(Received::AtOnce(first));
        }
        // Boxed, so that the timers do not add to the size of every request's task.
        Box::pin(self.read_rest(first, body, stated)).await.map(Received::Buffered)
    }

    async fn read_rest(&self, first: Bytes, mut body: Body, stated: Option<usize>) -> Result<Buffered, BodyError> {
        let result = timeout(BODY_TIMEOUT, self.buffer(first, &mut body, stated)).await.unwrap_or(Err(BodyError::Slow));
        if matches!(result, Err(BodyError::TooLarge | BodyError::Overloaded)) {
            discard(&mut body).await;
        }
        result
    }

    async fn buffer(&self, first: Bytes, body: &mut Body, stated: Option<usize>) -> Result<Buffered, BodyError> {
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

    async fn append(&self, buffered: &mut Buffered, chunk: Bytes, stated: Option<usize>) -> Result<(), BodyError> {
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

    /// A stated length is believed only once a part of it has come, so a bare lie takes little from the others.
    async fn grow(&self, buffered: &mut Buffered, needed: usize, stated: Option<usize>) -> Result<(), BodyError> {
        let capacity = match stated {
            Some(stated) if stated <= needed * 128 => stated.max(needed),
            _ => needed.next_power_of_two(),
        };
        let class = self.pools.iter().find(|(largest, _)| capacity.max(stated.unwrap_or(0)) <= *largest);
        let (_, pool) = class.ok_or(BodyError::TooLarge)?;
        let held = buffered
            .share
            .as_ref()
            .filter(|share| Arc::ptr_eq(share.semaphore(), pool))
            .map(OwnedSemaphorePermit::num_permits);
        let more = self.take(pool, capacity - held.unwrap_or(0)).await.ok_or(BodyError::Overloaded)?;
        match &mut buffered.share {
            Some(share) if held.is_some() => share.merge(more),
            share => *share = Some(more),
        }
        buffered.bytes.try_reserve_exact(capacity - buffered.bytes.len()).map_err(|_| BodyError::Overloaded)
    }

    async fn take(&self, pool: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let bytes = u32::try_from(bytes).ok()?;
        if let Ok(share) = pool.clone().try_acquire_many_owned(bytes) {
            return Some(share);
        }
        let _place = self.waiting_room.try_acquire().ok()?;
        timeout(LONGEST_WAIT, pool.clone().acquire_many_owned(bytes)).await.ok()?.ok()
    }
}

async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, BodyError> {
    let frame = body.frame().await.transpose().map_err(|_| BodyError::Broken)?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// A client that is still sending when the connection closes gets a reset, and never sees the refusal.
async fn discard(body: &mut Body) {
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
