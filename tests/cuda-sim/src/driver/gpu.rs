//! The simulated machine. Work takes effect when it is submitted, and its times are worked out
//! ahead, so no thread plays the device.

use std::cell::Cell;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::kernel::{Function, Module};
use super::memory::{Allocations, Effect};
use super::{Call, Outcome};
use crate::constants::*;
use crate::process::{now, wait_until};
use crate::record::{Activity, Place};
use crate::replay::Device;

const LAUNCH_LATENCY_NS: u64 = 3000;
/// As on a GPU, a launch blocks when this much work is ahead of it.
const QUEUE_DEPTH: usize = 1024;

thread_local! {
    pub static CURRENT_CONTEXT: Cell<Handle> = const { Cell::new(0) };
}

/// What the caller holds for an object. Its id in records is the handle less [`HANDLE_BASE`].
pub type Handle = usize;
/// Clear of null and of the default stream's other names.
const HANDLE_BASE: Handle = 0x1000;

pub fn id(handle: Handle) -> u32 {
    (handle - HANDLE_BASE) as u32
}

pub struct Table<T> {
    pub objects: FxHashMap<Handle, T>,
    next: Handle,
}

impl<T> Table<T> {
    fn starting_at(first_id: usize) -> Self {
        Self { objects: FxHashMap::default(), next: HANDLE_BASE + first_id }
    }

    pub fn add(&mut self, object: T) -> Handle {
        self.objects.insert(self.next, object);
        self.next += 1;
        self.next - 1
    }

    pub fn get(&mut self, handle: Handle) -> Outcome<&mut T> {
        self.objects.get_mut(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    pub fn remove(&mut self, handle: Handle) -> Outcome {
        self.objects.remove(&handle).map(drop).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }
}

#[derive(Clone, Copy)]
pub struct Context {
    pub device: u32,
    pub primary: bool,
    pub default_stream: Handle,
    /// When all its work will have ended.
    pub idle_at: u64,
    /// The same for the streams that the default stream waits for.
    pub blocking_idle_at: u64,
    pub faults_at: Option<u64>,
}

#[derive(Default)]
pub struct Stream {
    pub context: Handle,
    pub non_blocking: bool,
    pub idle_at: u64,
    pub queued_ends: VecDeque<u64>,
    /// The graph that its work goes into instead of running.
    pub capture: Option<Handle>,
}

#[derive(Clone, Copy, Default)]
pub struct Event {
    pub context: Handle,
    pub done_at: u64,
    pub capture: Option<Handle>,
}

/// A kernel, copy or memset, not yet given a place or a time.
#[derive(Clone, Copy)]
pub struct Work {
    pub activity: Activity,
    pub duration_ns: u64,
    pub effect: Effect,
}

pub struct Gpu {
    pub devices: Vec<Device>,
    pub contexts: Table<Context>,
    pub streams: Table<Stream>,
    pub events: Table<Event>,
    pub modules: Table<Module>,
    pub functions: Table<Function>,
    /// Both captured and instantiated ones.
    pub graphs: Table<Vec<Work>>,
    pub allocations: Allocations,
}

impl Gpu {
    pub fn new(devices: Vec<Device>) -> Self {
        Self {
            devices,
            contexts: Table::starting_at(1),
            // The id of the first default stream on real hardware.
            streams: Table::starting_at(7),
            events: Table::starting_at(1),
            modules: Table::starting_at(1),
            functions: Table::starting_at(1),
            graphs: Table::starting_at(1),
            allocations: Allocations::default(),
        }
    }

    pub fn device(&self, ordinal: u32) -> Outcome<&Device> {
        self.devices.get(ordinal as usize).ok_or(CUDA_ERROR_INVALID_DEVICE)
    }

    /// Fails for good once a kernel of that context has faulted.
    pub fn context(&mut self, handle: Handle) -> Outcome<&mut Context> {
        let context = self.contexts.get(handle).or(Err(CUDA_ERROR_INVALID_CONTEXT))?;
        match context.faults_at {
            Some(time) if time <= now() => Err(CUDA_ERROR_ILLEGAL_ADDRESS),
            _ => Ok(context),
        }
    }

    pub fn current_context(&mut self) -> Outcome<&mut Context> {
        self.context(CURRENT_CONTEXT.get())
    }

    /// Resolves null, `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD` to the default stream.
    pub fn stream(&mut self, handle: Handle) -> Outcome<(Handle, &mut Stream)> {
        let handle =
            if handle < HANDLE_BASE { self.current_context()?.default_stream } else { handle };
        Ok((handle, self.streams.get(handle)?))
    }

    /// When all that the next work on `stream` must wait for will have ended.
    pub fn ready_at(&mut self, stream: Handle) -> Outcome<u64> {
        let (handle, &mut Stream { context, non_blocking, idle_at, .. }) = self.stream(stream)?;
        let context = *self.context(context)?;
        Ok(idle_at.max(if handle == context.default_stream {
            context.blocking_idle_at
        } else if non_blocking {
            0
        } else {
            self.streams.get(context.default_stream)?.idle_at
        }))
    }

    /// Runs `works` in order on `stream`, as the nodes of `graph` unless that is zero.
    fn run(&mut self, call: &Call, stream: Handle, works: &[Work], graph: u32) -> Outcome {
        let first_start = self.ready_at(stream)?.max(now() + LAUNCH_LATENCY_NS);
        let (handle, stream) = (stream, self.streams.get(stream)?);
        let context = self.contexts.get(stream.context)?;
        let (device, context_id) = (context.device, id(stream.context));
        let place = Place { device, context: context_id, stream: id(handle), graph, graph_node: 0 };
        // Nothing starts after a fault, and what was running never ends.
        let emit = |activity, start, end, faults_at| match faults_at {
            None => call.emit(activity, start, end, end),
            Some(time) => call.emit(activity, if start <= time { start } else { 0 }, 0, u64::MAX),
        };

        let mut start = first_start;
        for (index, mut work) in (0..).zip(works.iter().copied()) {
            let end = start.saturating_add(work.duration_ns);
            let graph_node = if graph == 0 { 0 } else { u64::from(graph) << 32 | index };
            *work.activity.place_mut().expect("work has a place") = Place { graph_node, ..place };
            if let Effect::Fault = work.effect {
                context.faults_at.get_or_insert(start);
            }
            self.allocations.apply(work.effect)?;
            emit(work.activity, start, end, context.faults_at);
            start = end;
        }
        let end = start;
        if graph != 0 {
            emit(Activity::Graph(place), first_start, end, context.faults_at);
        }

        stream.idle_at = end;
        stream.queued_ends.push_back(end);
        context.idle_at = context.idle_at.max(end);
        if !stream.non_blocking {
            context.blocking_idle_at = context.blocking_idle_at.max(end);
        }
        Ok(())
    }
}

impl Call {
    /// Runs `works` on `stream`, or adds them to its capture. Returns when they will have ended.
    pub(super) fn submit(&self, stream: Handle, works: &[Work], graph: u32) -> Outcome<u64> {
        let mut gpu = self.gpu()?;
        let (handle, stream) = gpu.stream(stream)?;
        if let Some(capture) = stream.capture {
            gpu.graphs.get(capture)?.extend(works);
            return Ok(0);
        }
        gpu.run(self, handle, works, graph)?;
        let stream = gpu.streams.get(handle)?;
        let end = stream.idle_at;
        if stream.queued_ends.len() > QUEUE_DEPTH
            && let Some(oldest_end) = stream.queued_ends.pop_front()
        {
            drop(gpu);
            wait_until(oldest_end);
        }
        Ok(end)
    }
}
