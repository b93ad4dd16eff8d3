//! The account of what the job has done.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{fs, mem};

use serde_json::Value;

#[derive(Default)]
pub struct Log {
    pub work: Vec<Value>,
    pub waits: BTreeMap<&'static str, u64>,
}

static LOG: Mutex<Log> = Mutex::new(Log { work: Vec::new(), waits: BTreeMap::new() });

/// Notes that this thread gave `count` of `work` to the stream with this label.
pub fn work(mut work: Value, device: usize, stream: &str, count: u64) {
    if count == 0 {
        return;
    }
    let thread = fs::read_to_string("/proc/thread-self/comm").expect("Linux names every thread");
    work["args"]["device"] = device.into();
    work["count"] = count.into();
    work["thread"] = thread.trim_end().into();
    work["stream"] = stream.into();
    work["in_graph"] = (work["in_graph"] == true).into();
    LOG.lock().unwrap().work.push(work);
}

pub fn wait(kind: &'static str) {
    *LOG.lock().unwrap().waits.entry(kind).or_default() += 1;
}

pub fn take() -> Log {
    mem::take(&mut LOG.lock().unwrap())
}
