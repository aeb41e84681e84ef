//! Keeps the server's background tasks running, and tells the `health` module of a task that keeps dying.
//!
//! Each task loops for ever, so a task that ends has hit a bug. Unnoticed, that would leave a replica that looks
//! healthy but uses an old configuration, an old certificate or old knowledge of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::metrics::{Metrics, Task};

/// How many deaths in a row make a task count as failing, and the replica as not ready.
const DEATHS_TO_FAIL: u32 = 3;

#[derive(Clone)]
pub struct Supervisor {
    metrics: Arc<Metrics>,
    deaths_in_a_row: watch::Sender<BTreeMap<Task, u32>>,
    /// The pause before the first restart. It doubles with each death, up to `recovery_time`.
    first_pause: Duration,
    /// A task that stays up for this long has recovered, and its deaths are forgotten.
    recovery_time: Duration,
}

impl Supervisor {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            deaths_in_a_row: watch::Sender::default(),
            first_pause: Duration::from_millis(250),
            recovery_time: Duration::from_secs(30),
        }
    }

    /// Runs the future that `start` gives, and starts another whenever that panics or ends.
    pub fn keep_running<F>(&self, task: Task, start: impl FnMut() -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        tokio::spawn(self.clone().supervise(task, start));
    }

    /// Returns a task that keeps dying despite restarts, if there is one.
    pub fn failing_task(&self) -> Option<Task> {
        let deaths_in_a_row = self.deaths_in_a_row.borrow();
        let mut tasks = deaths_in_a_row.iter();
        let (&task, _) = tasks.find(|&(_, &deaths)| deaths >= DEATHS_TO_FAIL)?;
        Some(task)
    }

    async fn supervise<F>(self, task: Task, mut start: impl FnMut() -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut deaths = 0_u32;
        loop {
            let mut running = tokio::spawn(start());
            let has_recovered = timeout(self.recovery_time, &mut running).await.is_err();
            if has_recovered {
                deaths = 0;
                self.set_deaths(task, deaths);
                let _ = running.await;
            }

            deaths = deaths.saturating_add(1);
            self.set_deaths(task, deaths);
            self.metrics.task_restarts(task).inc();
            let name: &str = task.into();
            tracing::error!(task = name, deaths, "a background task died; restarting it");
            sleep(self.pause_after(deaths)).await;
        }
    }

    fn set_deaths(&self, task: Task, deaths: u32) {
        self.deaths_in_a_row.send_modify(|by_task| {
            by_task.insert(task, deaths);
        });
    }

    fn pause_after(&self, deaths: u32) -> Duration {
        let factor = 2_u32.saturating_pow(deaths - 1);
        let pause = self.first_pause.saturating_mul(factor);
        pause.min(self.recovery_time)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{Mutex, mpsc};

    use super::*;

    const TASK: Task = Task::Trust;

    enum Death {
        Panic,
        Return,
    }

    /// A supervised task that dies when it is told to.
    struct MortalTask {
        supervisor: Supervisor,
        orders: mpsc::UnboundedSender<Death>,
    }

    impl MortalTask {
        fn start(recovery_time: Duration) -> Self {
            let supervisor = Supervisor {
                first_pause: Duration::from_millis(1),
                recovery_time,
                ..Supervisor::new(Arc::new(Metrics::new().unwrap()))
            };
            let (orders, receiver) = mpsc::unbounded_channel();
            let receiver = Arc::new(Mutex::new(receiver));
            supervisor.keep_running(TASK, move || die_when_told(receiver.clone()));
            Self { supervisor, orders }
        }

        fn kill(&self, death: Death) {
            self.orders.send(death).unwrap();
        }

        async fn await_deaths_in_a_row(&self, count: u32) {
            let mut deaths = self.supervisor.deaths_in_a_row.subscribe();
            let reached = deaths.wait_for(|by_task| by_task.get(&TASK) == Some(&count));
            let in_time = timeout(Duration::from_mins(1), reached).await;
            in_time.unwrap().unwrap();
        }

        fn restarts(&self) -> u64 {
            self.supervisor.metrics.task_restarts(TASK).get()
        }
    }

    async fn die_when_told(orders: Arc<Mutex<mpsc::UnboundedReceiver<Death>>>) {
        match orders.lock().await.recv().await {
            Some(Death::Return) | None => {}
            Some(Death::Panic) => panic!("told to"),
        }
    }

    #[tokio::test]
    async fn a_task_is_restarted_and_counted_and_fails_at_its_third_death() {
        let task = MortalTask::start(Duration::from_hours(1));
        for (count, death, failing) in [
            (1, Death::Panic, None),
            (2, Death::Return, None),
            (3, Death::Panic, Some(TASK)),
        ] {
            task.kill(death);
            task.await_deaths_in_a_row(count).await;
            assert_eq!(task.supervisor.failing_task(), failing);
            assert_eq!(task.restarts(), u64::from(count));
        }
    }

    #[tokio::test]
    async fn a_task_that_stays_up_no_longer_fails() {
        let task = MortalTask::start(Duration::from_millis(100));
        for _ in 0..3 {
            task.kill(Death::Return);
        }
        task.await_deaths_in_a_row(3).await;
        task.await_deaths_in_a_row(0).await;
        assert_eq!(task.supervisor.failing_task(), None);
        assert_eq!(task.restarts(), 3);
    }
}
