//! Reads request bodies within bounds on their size, their time and the memory that all of them take together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const MIB: usize = 1 << 20;
const MAX_BODY: usize = 32 * MIB;
pub const SMALL_BODY: usize = MIB;
/// Two pools, so that huge reviews cannot crowd out the usual ones. The chart's memory limit is sized for their sum.
const SMALL_POOL: usize = 48 * MIB;
const LARGE_POOL: usize = 64 * MIB;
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
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { small: Semaphore::new(SMALL_POOL).into(), large: Semaphore::new(LARGE_POOL).into() }
    }
}

/// A body, which holds its share of the budget until it is dropped.
#[derive(Default)]
pub struct Buffered {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl Buffered {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl Budget {
    pub async fn read(&self, mut body: Body) -> Result<Buffered, BodyError> {
        let result = timeout(BODY_TIMEOUT, self.buffer(&mut body)).await.unwrap_or(Err(BodyError::Slow));
        if matches!(result, Err(BodyError::TooLarge | BodyError::Overloaded)) {
            discard(&mut body).await;
        }
        result
    }

    async fn buffer(&self, body: &mut Body) -> Result<Buffered, BodyError> {
        let stated = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if stated > Some(MAX_BODY) {
            return Err(BodyError::TooLarge);
        }
        let mut buffered = Buffered::default();
        while let Some(chunk) = next_chunk(body).await? {
            let length = buffered.bytes.len() + chunk.len();
            if length > MAX_BODY {
                return Err(BodyError::TooLarge);
            }
            if length > buffered.bytes.capacity() {
                self.grow(&mut buffered, length, stated)?;
            }
            buffered.bytes.extend_from_slice(&chunk);
        }
        Ok(buffered)
    }

    /// A stated length is believed only once a sixteenth of it has come, so a lie takes little from the others.
    fn grow(&self, buffered: &mut Buffered, needed: usize, stated: Option<usize>) -> Result<(), BodyError> {
        let capacity = match stated {
            Some(stated) if stated <= needed * 16 => stated.max(needed),
            _ => needed.next_power_of_two(),
        };
        let pool = if capacity.max(stated.unwrap_or(0)) <= SMALL_BODY { &self.small } else { &self.large };
        let held = buffered.share.take().filter(|share| Arc::ptr_eq(share.semaphore(), pool));
        let more = capacity - held.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let more = u32::try_from(more).map_err(|_| BodyError::TooLarge)?;
        let share =
            buffered.share.insert(pool.clone().try_acquire_many_owned(more).map_err(|_| BodyError::Overloaded)?);
        if let Some(held) = held {
            share.merge(held);
        }
        buffered.bytes.try_reserve_exact(capacity - buffered.bytes.len()).map_err(|_| BodyError::Overloaded)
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
