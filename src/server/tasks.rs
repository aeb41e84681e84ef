//! Keeps the background tasks running.
//!
//! Each of them loops for ever, so one that ends has met a bug. Unnoticed, that would leave a replica that looks well
//! and acts on an old policy, an old certificate or old knowledge.

use std::sync::Arc;
use std::time::Duration;

use strum::{EnumCount, IntoEnumIterator};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::metrics::{Metrics, Task};

/// After this many deaths in a row, restarting has failed.
const DEATHS_TO_FAIL: u32 = 3;

#[derive(Clone)]
pub struct Supervisor {
    metrics: Arc<Metrics>,
    /// For each task, how often it has died since it last ran for `recovery`.
    deaths: watch::Sender<[u32; Task::COUNT]>,
    /// Before the first restart. It doubles with each death, up to `recovery`.
    pause: Duration,
    recovery: Duration,
}

impl Supervisor {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            deaths: watch::Sender::default(),
            pause: Duration::from_millis(250),
            recovery: Duration::from_secs(30),
        }
    }

    /// Runs what `start` gives, and does so again whenever that panics or ends.
    pub fn keep_running<F>(&self, task: Task, mut start: impl FnMut() -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let Self {
            metrics,
            deaths: all_deaths,
            pause,
            recovery,
        } = self.clone();
        let publish = move |deaths| all_deaths.send_modify(|all| all[task as usize] = deaths);
        tokio::spawn(async move {
            let mut deaths = 0_u32;
            loop {
                let mut running = tokio::spawn(start());
                if timeout(recovery, &mut running).await.is_err() {
                    deaths = 0;
                    publish(deaths);
                    let _ = running.await;
                }
                let pause = pause
                    .saturating_mul(2_u32.saturating_pow(deaths))
                    .min(recovery);
                deaths = deaths.saturating_add(1);
                publish(deaths);
                metrics.task_restarts(task).inc();
                tracing::error!(
                    task = <&str>::from(task),
                    deaths,
                    "a background task died; restarting it"
                );
                sleep(pause).await;
            }
        });
    }

    /// A task that restarts do not keep alive.
    pub fn failing(&self) -> Option<Task> {
        let deaths = *self.deaths.borrow();
        Task::iter().find(|task| deaths[*task as usize] >= DEATHS_TO_FAIL)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{Mutex, mpsc};

    use super::*;

    #[derive(Clone, Copy)]
    enum Death {
        Panic,
        Return,
    }

    /// Gives the means to make the task die.
    fn supervised(recovery: Duration) -> (Supervisor, mpsc::UnboundedSender<Death>) {
        let metrics = Arc::new(Metrics::new().unwrap());
        let supervisor = Supervisor {
            pause: Duration::from_millis(1),
            recovery,
            ..Supervisor::new(metrics)
        };
        let (sender, receiver) = mpsc::unbounded_channel();
        let receiver = Arc::new(Mutex::new(receiver));
        supervisor.keep_running(Task::Trust, move || {
            let receiver = receiver.clone();
            async move {
                assert!(matches!(
                    receiver.lock().await.recv().await,
                    Some(Death::Return)
                ))
            }
        });
        (supervisor, sender)
    }

    async fn await_deaths(supervisor: &Supervisor, count: u32) {
        let mut deaths = supervisor.deaths.subscribe();
        let reached = deaths.wait_for(|deaths| deaths[Task::Trust as usize] == count);
        timeout(Duration::from_mins(1), reached)
            .await
            .unwrap()
            .unwrap();
    }

    #[tokio::test]
    async fn a_task_is_restarted_and_counted_and_fails_at_its_third_death() {
        let (supervisor, kill) = supervised(Duration::from_hours(1));
        for (count, death, failing) in [
            (1, Death::Panic, None),
            (2, Death::Return, None),
            (3, Death::Panic, Some(Task::Trust)),
        ] {
            kill.send(death).unwrap();
            await_deaths(&supervisor, count).await;
            assert_eq!(supervisor.failing(), failing);
            assert_eq!(
                supervisor.metrics.task_restarts(Task::Trust).get(),
                u64::from(count)
            );
        }
    }

    #[tokio::test]
    async fn a_task_that_stays_up_no_longer_fails() {
        let (supervisor, kill) = supervised(Duration::from_millis(100));
        [Death::Return; 3]
            .into_iter()
            .for_each(|death| kill.send(death).unwrap());
        await_deaths(&supervisor, 3).await;
        await_deaths(&supervisor, 0).await;
        assert_eq!(
            (
                supervisor.failing(),
                supervisor.metrics.task_restarts(Task::Trust).get()
            ),
            (None, 3)
        );
    }
}
