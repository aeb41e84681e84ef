//! How the benchmarks measure time and memory, and print what they found.

use std::time::{Duration, Instant};

use crate::support::Process;

/// The user and system time of all threads so far.
pub fn cpu_seconds(process: &Process) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.child.id())).unwrap();
    // The second field is the program's name in brackets, which may hold spaces.
    let (_, after_name) = stat.rsplit_once(')').unwrap();
    let fields: Vec<_> = after_name.split_whitespace().collect();
    let user_ticks: f64 = fields[11].parse().unwrap();
    let system_ticks: f64 = fields[12].parse().unwrap();
    (user_ticks + system_ticks) / TICKS_PER_SECOND
}

/// The most resident memory so far, or `None` once the process has exited.
pub fn peak_mebibytes(process: &Process) -> Option<f64> {
    mebibytes_in_status(process, "VmHWM:")
}

/// Waits until the process has exited. Linux forgets its peak then, so the last reading before that has to do.
pub fn peak_mebibytes_until_exit(process: &Process) -> f64 {
    let mut peak = 0.0;
    while let Some(peak_so_far) = peak_mebibytes(process) {
        peak = peak_so_far;
        std::thread::sleep(Duration::from_millis(2));
    }
    peak
}

pub fn resident_mebibytes(process: &Process) -> Option<f64> {
    mebibytes_in_status(process, "VmRSS:")
}

fn mebibytes_in_status(process: &Process, label: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.child.id())).ok()?;
    let (_, after_label) = status.split_once(label)?;
    let kibibytes: f64 = after_label.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes / 1024.0)
}

/// How long `work` takes. Its result is dropped within that time.
pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    drop(work());
    started.elapsed().as_secs_f64()
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Starts a Markdown table.
pub fn print_header(columns: &[&str]) {
    println!("| {} |", columns.join(" | "));
    println!("|{}", " --- |".repeat(columns.len()));
}

pub fn print_aim(aim: &str, is_met: bool) {
    let result = if is_met { "met" } else { "**missed**" };
    println!("\nAim: {aim}. It is {result}.\n");
}

/// Calls `work` with each number below `count`, on four threads.
pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 4;
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(THREADS).for_each(work));
        }
    });
}
