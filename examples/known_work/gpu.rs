//! Launches and waits, each noted in the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaGraph, CudaStream, LaunchConfig, PushKernelArg,
    result, sys,
};
use serde_json::{Value, json};

use crate::log;

pub const SCRATCH_BYTES: usize = 4 << 20;
const BIG_SHARED_BYTES: u32 = 64 << 10;
const TEMPLATE_SYMBOL: &str = "_ZN5known7reverseIfLi64EEEvPT_";

#[derive(Clone, Copy)]
pub enum Kernel {
    /// Lasts this many nanoseconds.
    Spin(u64),
    Empty,
    BigShared,
    Template,
    IllegalAddress,
}

impl Kernel {
    /// As a trace shows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Spin(_) => "spin",
            Self::Empty => "empty",
            Self::BigShared => "big_shared",
            Self::Template => "void known::reverse<float, 64>(float*)",
            Self::IllegalAddress => "illegal_address",
        }
    }

    fn config(self) -> LaunchConfig {
        let (grid_dim, block_dim, shared_mem_bytes) = match self {
            Self::Spin(_) => ((2, 1, 1), (32, 1, 1), 0),
            Self::Empty | Self::IllegalAddress => ((1, 1, 1), (1, 1, 1), 0),
            Self::BigShared => ((1024, 1, 1), (256, 1, 1), BIG_SHARED_BYTES),
            Self::Template => ((7, 5, 3), (8, 4, 2), 0),
        };
        LaunchConfig { grid_dim, block_dim, shared_mem_bytes }
    }
}

pub struct Gpu {
    pub context: Arc<CudaContext>,
    pub name: String,
    /// A plain allocation, as peers cannot reach pooled ones. It goes with the context.
    pub scratch: sys::CUdeviceptr,
    spin: CudaFunction,
    empty: CudaFunction,
    big_shared: CudaFunction,
    template: CudaFunction,
    illegal_address: CudaFunction,
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Self> {
        let context = kerntape_examples::open_gpu(ordinal)?;
        let module = context.load_module(include_str!("kernels.ptx").into())?;
        let big_shared = module.load_function("big_shared")?;
        big_shared.set_attribute(
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            BIG_SHARED_BYTES.cast_signed(),
        )?;
        Ok(Self {
            name: context.name()?,
            // SAFETY: the job never makes use of the values in it.
            scratch: unsafe { result::malloc_sync(SCRATCH_BYTES) }?,
            spin: module.load_function("spin")?,
            empty: module.load_function("empty")?,
            big_shared,
            template: module.load_function(TEMPLATE_SYMBOL)?,
            illegal_address: module.load_function("illegal_address")?,
            context,
        })
    }

    pub fn free_bytes(&self) -> Result<usize> {
        Ok(self.context.mem_get_info()?.0)
    }

    pub fn new_stream(&self) -> Result<Stream<'_>> {
        static STREAMS: AtomicUsize = AtomicUsize::new(0);
        let label = STREAMS.fetch_add(1, Ordering::Relaxed).to_string();
        Ok(Stream { gpu: self, raw: self.context.new_stream()?, label })
    }

    pub fn default_stream(&self) -> Stream<'_> {
        Stream { gpu: self, raw: self.context.default_stream(), label: "default".into() }
    }

    pub fn synchronize(&self) -> Result<()> {
        log::wait("Context Sync");
        Ok(self.context.synchronize()?)
    }

    /// The function and its one argument.
    fn call(&self, kernel: Kernel) -> (&CudaFunction, u64) {
        match kernel {
            Kernel::Spin(nanoseconds) => (&self.spin, nanoseconds),
            Kernel::Empty => (&self.empty, 0),
            Kernel::BigShared => (&self.big_shared, self.scratch),
            Kernel::Template => (&self.template, self.scratch),
            Kernel::IllegalAddress => (&self.illegal_address, 0),
        }
    }

    fn describe(&self, kernel: Kernel) -> Result<Value> {
        let (function, config) = (self.call(kernel).0, kernel.config());
        let shared = function.shared_size_bytes()?.cast_unsigned() + config.shared_mem_bytes;
        let mut work = json!({"cat": "kernel", "name": kernel.name(), "args": {
            "grid": config.grid_dim,
            "block": config.block_dim,
            "shared memory": shared,
        }});
        if let Kernel::Spin(nanoseconds) = kernel {
            work["spin_ns"] = nanoseconds.into();
        }
        Ok(work)
    }
}

pub struct Stream<'a> {
    pub gpu: &'a Gpu,
    pub raw: Arc<CudaStream>,
    label: String,
}

pub struct Graph {
    raw: CudaGraph,
    kernel: Kernel,
    kernels: u64,
}

impl Stream<'_> {
    pub fn log(&self, work: Value, count: u64) {
        log::work(work, self.gpu.context.ordinal(), &self.label, count);
    }

    pub fn launch(&self, kernel: Kernel, count: u64) -> Result<()> {
        self.launch_unlogged(kernel, count)?;
        self.log(self.gpu.describe(kernel)?, count);
        Ok(())
    }

    pub fn launch_unlogged(&self, kernel: Kernel, count: u64) -> Result<()> {
        let (function, argument) = self.gpu.call(kernel);
        let mut launch = self.raw.launch_builder(function);
        launch.arg(&argument);
        for _ in 0..count {
            // SAFETY: each kernel takes this one argument. All but the one that is meant to fault
            // stay within the scratch memory.
            unsafe { launch.launch(kernel.config()) }?;
        }
        Ok(())
    }

    pub fn capture(&self, kernel: Kernel, kernels: u64) -> Result<Graph> {
        self.raw.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        self.launch_unlogged(kernel, kernels)?;
        let raw = self.raw.end_capture(sys::CUgraphInstantiate_flags(0))?;
        Ok(Graph { raw: raw.context("the capture gave no graph")?, kernel, kernels })
    }

    /// `graph` was captured on this stream.
    pub fn replay(&self, graph: &Graph, replays: u64) -> Result<()> {
        (0..replays).try_for_each(|_| graph.raw.launch())?;
        let mut work = self.gpu.describe(graph.kernel)?;
        work["in_graph"] = true.into();
        self.log(work, replays * graph.kernels);
        Ok(())
    }

    pub fn record_event(&self) -> Result<CudaEvent> {
        Ok(self.raw.record_event(None)?)
    }

    pub fn wait_for(&self, event: &CudaEvent) -> Result<()> {
        log::wait("Stream Wait Event");
        Ok(self.raw.wait(event)?)
    }

    pub fn synchronize(&self) -> Result<()> {
        log::wait("Stream Sync");
        Ok(self.raw.synchronize()?)
    }
}

pub fn synchronize_event(event: &CudaEvent) -> Result<()> {
    log::wait("Event Sync");
    Ok(event.synchronize()?)
}
