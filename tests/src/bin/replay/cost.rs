//! What the client costs this process: processor time, memory, and time at exit.

use std::fs;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::bare;

static MEMORY_BEFORE: OnceLock<u64> = OnceLock::new();
static STOPPED: OnceLock<(Instant, Value)> = OnceLock::new();

/// Call before the client starts, so that the report comes after the client's own exit handler.
pub fn start() {
    // SAFETY: neither call has preconditions.
    unsafe {
        libc::malloc_trim(0);
        libc::atexit(report);
    }
    fs::write("/proc/self/clear_refs", "5").expect("the peak of memory can be reset");
    MEMORY_BEFORE.get_or_init(peak_memory);
}

pub fn stop(records: u64, elapsed: Duration) {
    let figures = json!({
        "records": records,
        "seconds": elapsed.as_secs_f64(),
        "agent_cpu_ns": agent_cpu_ns(),
        "walk_ns": bare::walk_ns(),
    });
    STOPPED.get_or_init(|| (Instant::now(), figures));
}

extern "C" fn report() {
    if let Some(((stopped, figures), before)) = STOPPED.get().zip(MEMORY_BEFORE.get()) {
        let mut figures = figures.clone();
        figures["exit_seconds"] = stopped.elapsed().as_secs_f64().into();
        figures["added_bytes"] = (peak_memory() - before).into();
        println!("{figures}");
    }
}

fn peak_memory() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

/// Of all the agent's threads together, once they have caught up.
fn agent_cpu_ns() -> u64 {
    let now = || -> u64 {
        let read = |thread: &fs::DirEntry, file| fs::read_to_string(thread.path().join(file)).ok();
        (fs::read_dir("/proc/self/task").unwrap().flatten())
            .filter(|thread| read(thread, "comm").is_some_and(|name| name.starts_with("kerntape")))
            .filter_map(|thread| read(&thread, "schedstat")?.split(' ').next()?.parse::<u64>().ok())
            .sum()
    };
    loop {
        let before = now();
        std::thread::sleep(Duration::from_millis(20));
        if now().saturating_sub(before) < 500_000 {
            return now();
        }
    }
}
