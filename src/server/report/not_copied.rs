//! Why a deleted Secret that belongs in the trash has no copy.

use crate::metrics::CopyFault;
use crate::rules::trash::secrets::Limit;

#[derive(Debug, thiserror::Error)]
pub enum NotCopied {
    #[error(transparent)]
    OverLimit(#[from] Limit),
    #[error("too many deleted Secrets were waiting for their copies")]
    QueueFull,
    #[error("its review did not come to the path that the guard sets in its webhook entry")]
    UntrustedCaller,
    #[error("the copy could not be written: {0:#}")]
    WriteFailed(anyhow::Error),
}

impl NotCopied {
    pub fn fault(&self) -> CopyFault {
        match self {
            Self::OverLimit(Limit::OfOneSecret) => CopyFault::TooLarge,
            Self::OverLimit(Limit::OfNamespace) => CopyFault::NamespaceLimit,
            Self::OverLimit(Limit::InAll) => CopyFault::TotalLimit,
            Self::QueueFull => CopyFault::QueueFull,
            Self::UntrustedCaller => CopyFault::UntrustedCaller,
            Self::WriteFailed(_) => CopyFault::WriteFailed,
        }
    }
}
