//! CUPTI's activity API: what is enabled, and the way of a record into a client's buffer.

mod buffer;
mod delivery;
mod entry_points;
mod filter;

use std::cell::Cell;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::config::Config;
use crate::constants::*;
use crate::layout::Caller;
use crate::ledger::{Ledger, Line};
use crate::record::{Activity, Record};
use crate::{bindings, call_names, process};
use buffer::{Buffer, Entry, RequestBuffer};
use delivery::Delivery;
use filter::Filter;

/// Measured on CUPTI 13.0, with graphs that have copies and memsets whose records are not enabled.
const LEAKED_BYTES_PER_GRAPH_KERNEL: u64 = 43;

/// Of a call's details, only the first field is given: 0 before the call, and 1 after it.
type Callback = extern "C" fn(usize, CUpti_CallbackDomain, u32, &u32);

pub struct Cupti {
    has_callbacks: AtomicBool,
    session: Mutex<Session>,
    delivery: Delivery,
    dropped: AtomicUsize,
    ledger: Option<Ledger>,
    pid: u32,
}

#[derive(Default)]
struct Session {
    attached_release: Option<u32>,
    subscribed: bool,
    callback: Option<(Callback, usize)>,
    called_back: FxHashSet<(CUpti_CallbackDomain, u32)>,
    system_thread_ids: bool,
    zeroed_buffers: bool,
    per_thread_attribute: Option<bool>,
    client_clock: Option<extern "C" fn() -> u64>,
    client: Option<Client>,
    filter: Filter,
    /// By thread id, or under zero when all threads share one.
    open_buffers: FxHashMap<u32, Buffer>,
    has_requested_buffer: bool,
    records: u64,
    device_records: u64,
    graph_kernels: u64,
}

/// What registering the buffer callbacks settles.
#[derive(Clone, Copy)]
struct Client {
    release: u32,
    request: RequestBuffer,
    per_thread_buffers: bool,
}

thread_local! {
    static IN_BUFFER_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

fn as_buffer_callback(callback: impl FnOnce()) {
    IN_BUFFER_CALLBACK.set(true);
    callback();
    IN_BUFFER_CALLBACK.set(false);
}

pub fn forbid_in_buffer_callback(function: &str) {
    if IN_BUFFER_CALLBACK.get() {
        process::forbid(&format!("{function} inside a buffer callback"));
    }
}

impl Cupti {
    pub fn new(config: &Config) -> Self {
        Self {
            has_callbacks: AtomicBool::new(false),
            session: Mutex::default(),
            delivery: Delivery::default(),
            dropped: AtomicUsize::new(0),
            ledger: config.ledger.as_deref().map(Ledger::new),
            pid: std::process::id(),
        }
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        forbid_in_buffer_callback("a call that changes CUPTI's state");
        self.session.lock().unwrap()
    }

    /// Calls the subscriber back, if it has asked for that around this call.
    pub fn call_back(&self, call: Option<Activity>, has_returned: bool) {
        let key = match call.filter(|_| self.has_callbacks.load(Ordering::Relaxed)) {
            Some(Activity::Driver(call)) => (CUPTI_CB_DOMAIN_DRIVER_API, call.cbid),
            Some(Activity::Runtime(call)) => (CUPTI_CB_DOMAIN_RUNTIME_API, call.cbid),
            _ => return,
        };
        self.call_subscriber(key, has_returned);
    }

    pub fn announce_context(&self) {
        const CONTEXT_CREATED: u32 = 1;
        self.call_subscriber((CUPTI_CB_DOMAIN_RESOURCE, CONTEXT_CREATED), false);
    }

    fn call_subscriber(&self, key: (CUpti_CallbackDomain, u32), has_returned: bool) {
        let session = self.session();
        if let Some((callback, data)) =
            session.callback.filter(|_| session.called_back.contains(&key))
        {
            drop(session);
            callback(data, key.0, key.1, &has_returned.into());
        }
    }

    /// The device memory that tracing graph kernels has cost.
    pub fn leaked_bytes(&self, config: &Config) -> u64 {
        config
            .graph_leak_after
            .map_or(0, |_| self.session().graph_kernels * LEAKED_BYTES_PER_GRAPH_KERNEL)
    }

    /// Records work that is over at `done_at`, and says whether the client wanted it.
    pub fn emit(&self, config: &Config, mut record: Record, pthread: u32, done_at: u64) -> bool {
        let session = &mut *self.session();
        let Some(client) = session.client.filter(|_| session.filter.wants(record.activity)) else {
            return false;
        };
        session.distort_timestamps(config, &mut record);
        let thread = if session.system_thread_ids { record.thread } else { pthread };
        let line = Line {
            pid: self.pid,
            number: session.records,
            record,
            call_name: None,
            dropped: false,
            unfinished: done_at == u64::MAX,
            unreadable: false,
        };
        let caller = Caller { process: self.pid, thread };
        let has_unknown_kind = is_due(config.unknown_kind_every, session.records + 1);
        let mut entry = Entry { line, caller, done_at, has_unknown_kind };
        if self.ledger.is_some()
            && let Some((domain, cbid)) = record.activity.as_call()
        {
            let name = call_names::name(client.release, domain, cbid);
            entry.line.call_name = name.and_then(|name| name.to_str().ok());
        }

        session.records += 1;
        if is_due(config.drop_every, session.records) || !self.store(session, client, &entry) {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            entry.line.dropped = true;
        }
        if let Some(ledger) = &self.ledger {
            ledger.write(&entry.line);
        }
        true
    }

    /// Fails if the client gives no buffer that the record fits in.
    fn store(&self, session: &mut Session, client: Client, entry: &Entry) -> bool {
        let key = if client.per_thread_buffers { entry.line.record.thread } else { 0 };
        let keep_all = self.ledger.is_some();
        if let Some(buffer) = session.open_buffers.get_mut(&key) {
            if buffer.push(entry, keep_all) {
                return true;
            }
            self.delivery.send_full(session.open_buffers.remove(&key).expect("just seen"));
        }
        session.has_requested_buffer = true;
        let layout = bindings::layout(client.release);
        match Buffer::request(client.request, layout, session.zeroed_buffers) {
            Some(buffer) => session.open_buffers.entry(key).or_insert(buffer).push(entry, keep_all),
            None if client.release < 12090 => process::forbid("a null buffer before CUPTI 12.9"),
            None => false,
        }
    }

    /// Delivers records that a real CUPTI of this release has written, as they are.
    fn play(&self, mut records: &[u8]) -> Result<(), CUptiResult> {
        let mut session = self.session();
        let client = session.client.ok_or(CUPTI_ERROR_INVALID_OPERATION)?;
        session.has_requested_buffer = true;
        while !records.is_empty() {
            let layout = bindings::layout(client.release);
            let buffer = Buffer::request(client.request, layout, session.zeroed_buffers);
            let mut buffer = buffer.ok_or(CUPTI_ERROR_OUT_OF_MEMORY)?;
            records = buffer.fill_from(records).ok_or(CUPTI_ERROR_INVALID_KIND)?;
            self.delivery.send_full(buffer);
        }
        Ok(())
    }

    fn flush(&self, config: &Config, forced: bool) -> Result<(), CUptiResult> {
        forbid_in_buffer_callback("cuptiActivityFlushAll");
        let mut session = self.session();
        match session.client {
            None if process::is_forked() => {
                process::forbid("cuptiActivityFlushAll in a forked child, where it can hang")
            }
            None => return Err(CUPTI_ERROR_INVALID_OPERATION),
            Some(_) if !session.has_requested_buffer => process::forbid(
                "cuptiActivityFlushAll before CUPTI asked for any buffer, where it can deadlock",
            ),
            Some(_) => {}
        }
        let now = process::now();
        session.open_buffers.values_mut().for_each(|open| open.mark_finished(now));
        self.delivery.for_each_full(|full| full.mark_finished(now));
        let is_due = |buffer: &Buffer| forced || buffer.is_complete(now);
        let mut buffers = self.delivery.take_full(is_due);
        buffers.extend(session.open_buffers.extract_if(|_, open| is_due(open)).map(|open| open.1));
        for buffer in &mut buffers {
            buffer.cut_short(now, config.forced_flush, self.ledger.as_ref());
        }
        let ticket = self.delivery.send_flushed(buffers);
        drop(session);
        self.delivery.wait_for(ticket);
        Ok(())
    }
}

impl Session {
    fn distort_timestamps(&mut self, config: &Config, record: &mut Record) {
        if let Some(clock) = self.client_clock {
            let shift = clock().wrapping_sub(process::now());
            for time in [&mut record.start, &mut record.end].into_iter().filter(|time| **time != 0)
            {
                *time = time.wrapping_add(shift);
            }
        }
        if let Some((at, step)) = config.clock_step {
            for time in [&mut record.start, &mut record.end].into_iter().filter(|t| **t >= at) {
                *time = time.wrapping_add_signed(step);
            }
        }
        if record.activity.place_mut().is_none() {
            return;
        }
        self.device_records += 1;
        if matches!(&record.activity, Activity::Kernel(kernel) if kernel.place.graph != 0)
            && !self.filter.wants_every_graph_node()
        {
            self.graph_kernels += 1;
        }
        let pool_used_up = config.graph_leak_after.is_some_and(|limit| self.graph_kernels > limit);
        if pool_used_up || is_due(config.zero_timestamps_every, self.device_records) {
            (record.start, record.end) = (0, 0);
        }
    }
}

fn is_due(every: Option<NonZeroU64>, count: u64) -> bool {
    every.is_some_and(|every| count % every == 0)
}
