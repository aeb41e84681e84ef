//! Reads counters from the text of `/metrics`, for `Guard` and for the chart's `Pod`.

/// The sum of the integer series whose lines start with `prefix`. Panics if there is none, so that a misspelt or
/// renamed series is not mistaken for 0.
#[track_caller]
pub fn count(metrics: &str, prefix: &str) -> u64 {
    let Some(sum) = count_if_any(metrics, prefix) else {
        panic!("no series starts with {prefix}")
    };
    sum
}

/// As [`count`], for series that appear only with their first increase.
pub fn count_if_any(metrics: &str, prefix: &str) -> Option<u64> {
    let mut sum = None;
    for line in metrics.lines().filter(|line| line.starts_with(prefix)) {
        let (_series, value) = line.rsplit_once(' ').unwrap();
        let value: u64 = value.parse().unwrap();
        sum = Some(sum.unwrap_or(0) + value);
    }
    sum
}
