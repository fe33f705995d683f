//! For the benchmarks.

use std::time::{Duration, Instant};

pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

pub fn median(times: impl IntoIterator<Item = Duration>) -> Duration {
    let mut times = Vec::from_iter(times);
    times.sort();
    times[times.len() / 2]
}

/// How many pieces of `work` are done in a second, if all `clients` do `each` of them at once.
pub fn rate<C: Send>(clients: &mut [C], each: usize, work: impl Fn(&mut C) + Sync) -> f64 {
    let count = clients.len() * each;
    let work = &work;
    let time = timed(|| {
        std::thread::scope(|scope| {
            for client in clients {
                scope.spawn(move || (0..each).for_each(|_| work(client)));
            }
        })
    });
    count as f64 / time.as_secs_f64()
}

/// `field` of `/proc/PID/status`, such as `VmRSS`.
pub fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix(field)?
            .trim_matches([':', ' ', '\t', 'k', 'B'])
            .parse::<f64>()
            .ok()
    });
    kib.unwrap() * 1024.0 / 1e6
}
