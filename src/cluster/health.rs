//! Records the successes and failures of one watch or poll, such as the watch of the claims. `Watches` uses that to
//! tell a review how far it may rely on the in-memory copy, and to tell `serve` when it is ready.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::error::ApiError;
use crate::metrics::{Fault, Metrics};
use crate::rules::storage::Visibility;

/// How long after the last sign of life a copy is still relied on.
const LONGEST_STALENESS: Duration = Duration::from_secs(28);
/// Each failure in a row adds this much to the wait before the next attempt.
const BACKOFF_STEP: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// Failures that are less than this far apart count as consecutive. A success does not reset the count, since a list
/// may work every time while the watch after it fails.
const FAILURE_MEMORY: Duration = Duration::from_secs(64);

#[derive(Default)]
pub struct Health(watch::Sender<Attempts>);

#[derive(Clone, Copy, Default)]
struct Attempts {
    /// Whether an attempt has ever succeeded, or been forbidden.
    is_answered: bool,
    /// Whether the latest attempt has succeeded.
    is_current: bool,
    succeeded_at: Option<Instant>,
    failed_at: Option<Instant>,
    failures_in_a_row: u32,
}

impl Health {
    /// How far the copy can be relied on.
    pub fn visibility(&self, now: Instant) -> Visibility {
        let attempts = *self.0.borrow();
        let is_recent = attempts
            .succeeded_at
            .is_some_and(|succeeded_at| now < succeeded_at + LONGEST_STALENESS);
        if !is_recent {
            Visibility::Lost
        } else if attempts.is_current {
            Visibility::Complete
        } else {
            Visibility::Stale
        }
    }

    /// Waits until an attempt has succeeded, or the API server has forbidden one.
    pub async fn answered(&self) {
        let mut changes = self.0.subscribe();
        // The wait fails only when the sender is dropped, and `self` holds the sender.
        let _ = changes.wait_for(|attempts| attempts.is_answered).await;
    }

    pub fn record_success(&self) {
        self.0.send_modify(|attempts| {
            attempts.is_answered = true;
            attempts.is_current = true;
            attempts.succeeded_at = Some(Instant::now());
        });
    }

    /// Counts and logs the failure, and waits until the next attempt is due.
    pub async fn record_failure_and_wait(
        &self,
        source: &str,
        error: &anyhow::Error,
        metrics: &Metrics,
    ) {
        let failures = self.record_failure(error);
        metrics.errors(Fault::Cluster).inc();
        if failures.is_power_of_two() {
            tracing::warn!(
                error = format!("{error:#}"),
                failures,
                "cannot watch {source}; retrying"
            );
        }
        let backoff = BACKOFF_STEP.saturating_mul(failures).min(LONGEST_BACKOFF);
        tokio::time::sleep(backoff).await;
    }

    /// Gives the number of failures in a row.
    fn record_failure(&self, error: &anyhow::Error) -> u32 {
        let mut attempts = *self.0.borrow();
        let follows_a_failure = attempts
            .failed_at
            .is_some_and(|failed_at| failed_at.elapsed() < FAILURE_MEMORY);
        attempts.failures_in_a_row = if follows_a_failure {
            attempts.failures_in_a_row.saturating_add(1)
        } else {
            1
        };
        attempts.failed_at = Some(Instant::now());
        attempts.is_current = false;
        // A 403 counts as an answer: retrying cannot fix a missing permission, so the replica's startup must not wait
        // for it.
        attempts.is_answered |= ApiError::of(error).is_some_and(ApiError::is_forbidden);
        self.0.send_replace(attempts);
        attempts.failures_in_a_row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_relied_on_for_less_than_half_a_minute_after_its_last_sign_of_life() {
        let health = Health::default();
        let in_seconds = |seconds| health.visibility(Instant::now() + Duration::from_secs(seconds));
        assert_eq!(in_seconds(0), Visibility::Lost);

        health.record_success();
        assert_eq!(in_seconds(0), Visibility::Complete);
        assert_eq!(in_seconds(30), Visibility::Lost);

        health.record_failure(&anyhow::anyhow!("reset"));
        assert_eq!(in_seconds(0), Visibility::Stale);
        assert_eq!(in_seconds(30), Visibility::Lost);
    }
}
