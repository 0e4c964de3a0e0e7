//! Waiting for a state.

use std::{
    fmt::Debug,
    sync::LazyLock,
    thread::sleep,
    time::{Duration, Instant},
};

/// Far above what anything takes, so that only a fault reaches it, and a busy machine does not.
pub static DEADLINE: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("BINDERY_TEST_DEADLINE").map_or(60, |seconds| seconds.parse().unwrap()))
});
/// Looks come quickly at first and then thin out, to leave the cores to the servers.
const FIRST_PAUSE: Duration = Duration::from_millis(15);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Repeats `attempt` until it succeeds. Its error describes what it saw instead.
#[track_caller]
pub fn retry<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        let overdue = start.elapsed() > *DEADLINE;
        match attempt() {
            Ok(value) => return value,
            Err(seen) => assert!(!overdue, "waited {:?} for {what}; last seen:\n{seen}", *DEADLINE),
        }
        sleep(pause);
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}

/// Repeats `observe` until `accept` likes what it returns, and returns that.
#[track_caller]
pub fn eventually<T: Debug>(what: &str, mut observe: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    retry(what, || {
        let seen = observe();
        if accept(&seen) { Ok(seen) } else { Err(format!("{seen:#?}")) }
    })
}

/// Asserts that a message holds each of these names.
#[track_caller]
pub fn assert_mentions(text: &str, names: &[&str]) {
    for name in names {
        assert!(text.contains(name), "{name:?} is missing from:\n{text}");
    }
}
