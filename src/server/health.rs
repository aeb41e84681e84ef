//! Whether this replica is ready for reviews. The `admin` module answers the readiness probe with it, and the `routes`
//! module asks whether the replica is shutting down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use super::tasks::Supervisor;
use crate::metrics::Task;
use crate::pki::CurrentCertificate;

#[derive(Debug, thiserror::Error)]
pub enum NotReady {
    #[error("shutting down")]
    ShuttingDown,
    #[error("the background task {} keeps dying", <&str>::from(.0))]
    TaskKeepsDying(Task),
    #[error("no serving certificate yet")]
    NoCertificate,
    #[error("the serving certificate has expired")]
    CertificateExpired,
    #[error("still reading the cluster")]
    ReadingCluster,
}

pub struct Health {
    pub certificate: Arc<CurrentCertificate>,
    tasks: Supervisor,
    has_read_cluster: AtomicBool,
    is_shutting_down: AtomicBool,
}

impl Health {
    pub fn new(certificate: Arc<CurrentCertificate>, tasks: Supervisor) -> Self {
        Self {
            certificate,
            tasks,
            has_read_cluster: AtomicBool::new(false),
            is_shutting_down: AtomicBool::new(false),
        }
    }

    /// From now on, readiness does not wait for the watches.
    pub fn stop_waiting_for_cluster(&self) {
        self.has_read_cluster.store(true, Ordering::Relaxed);
    }

    pub fn begin_shutdown(&self) {
        self.is_shutting_down.store(true, Ordering::Relaxed);
    }

    pub fn is_shutting_down(&self) -> bool {
        self.is_shutting_down.load(Ordering::Relaxed)
    }

    pub fn readiness(&self) -> Result<(), NotReady> {
        if self.is_shutting_down() {
            return Err(NotReady::ShuttingDown);
        }
        if let Some(task) = self.tasks.failing_task() {
            return Err(NotReady::TaskKeepsDying(task));
        }
        let certificate = self.certificate.get().ok_or(NotReady::NoCertificate)?;
        if certificate.validity.end <= SystemTime::now() {
            return Err(NotReady::CertificateExpired);
        }
        if !self.has_read_cluster.load(Ordering::Relaxed) {
            return Err(NotReady::ReadingCluster);
        }
        Ok(())
    }
}
