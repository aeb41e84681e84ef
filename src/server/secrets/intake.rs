//! Decides whose reviews may lead to a copy, and holds the deleted Secrets until their copies are written.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::admission::Route;
use crate::cluster::{Queue, SecretPath};
use crate::object::Json;
use crate::rules::trash::secrets::SecretCopy;

/// Twice what one namespace may have in the trash, so that the deletion of a whole namespace always fits.
const MAX_WAITING_SECRETS: usize = 4_000;
const MAX_WAITING_BYTES: u32 = 32 << 20;

/// How the guard knows that a review of a deleted Secret comes from the API server.
pub enum TrustedCallers {
    /// The guard manages no webhook configuration, so it has no entry for Secrets. It copies at `/validate`.
    AtValidate,
    /// Every caller has shown a certificate from `--client-ca`.
    WithClientCertificate,
    AtSecretPath(Arc<SecretPath>),
}

impl TrustedCallers {
    /// The route whose reviews lead to copies.
    pub fn route(&self) -> Route {
        match self {
            Self::AtValidate => Route::Validate,
            Self::WithClientCertificate | Self::AtSecretPath(_) => Route::Secrets,
        }
    }

    pub fn trusts_caller_at(&self, path: &str) -> bool {
        match self {
            Self::AtValidate | Self::WithClientCertificate => true,
            Self::AtSecretPath(secret_path) => secret_path.is(path),
        }
    }
}

/// A deleted Secret whose copy has yet to be written.
pub struct WaitingSecret {
    pub copy: SecretCopy,
    /// The Secret, as JSON.
    pub text: String,
    /// Its share of `MAX_WAITING_BYTES`, which is given back when this is dropped.
    _memory: OwnedSemaphorePermit,
}

pub struct Intake {
    pub callers: TrustedCallers,
    waiting: Queue<WaitingSecret>,
    memory: Arc<Semaphore>,
}

impl Intake {
    pub fn new(callers: TrustedCallers) -> Self {
        Self {
            callers,
            waiting: Queue::new(MAX_WAITING_SECRETS),
            memory: Arc::new(Semaphore::new(MAX_WAITING_BYTES as usize)),
        }
    }

    /// Queues the Secret without waiting. Returns whether there was room for it.
    pub fn offer(&self, copy: SecretCopy, secret: Json<'_>) -> bool {
        let bytes = u32::try_from(secret.text().len()).unwrap_or(u32::MAX);
        let Ok(memory) = self.memory.clone().try_acquire_many_owned(bytes) else {
            return false;
        };
        self.waiting.offer(WaitingSecret {
            copy,
            text: secret.text().to_owned(),
            _memory: memory,
        })
    }

    pub async fn next(&self) -> Option<WaitingSecret> {
        self.waiting.next().await
    }

    /// Waits until every Secret so far has been dealt with.
    pub async fn drained(&self) {
        // The wait fails only if the semaphore is closed, which it never is.
        let _ = self.memory.acquire_many(MAX_WAITING_BYTES).await;
    }
}
