//! Waiting for a condition, which the tests do in place of sleeping for a fixed time.

use std::time::{Duration, Instant, SystemTime};

const USUAL_TIMEOUT: Duration = Duration::from_secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Waits until `holds` returns true, and fails the test if it never does. `what` ends the sentence "waiting until".
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    assert!(
        holds_within(USUAL_TIMEOUT, holds),
        "gave up waiting until {what}"
    );
}

pub fn holds_within(timeout: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + timeout;
    let mut pause = FIRST_PAUSE;
    while !holds() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
    true
}

/// Waits until the clock's next second. The times in managedFields are whole seconds, so they order two writes only if
/// those came in different seconds.
pub fn await_next_second() {
    let start = current_second();
    eventually("the next second begins", || current_second() > start);
}

fn current_second() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
