//! The profiling crate's table of cases: operations by sizes by streams. It runs on a GPU and on the
//! simulator alike, and prints one line of JSON with the `cases` and their `failures`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaSlice, CudaStream, sys};
use kerntape::model::{CopyKind, Detail};
use kerntape::{GpuEvent, Profiler, span};
use kerntape_examples::{Spin, open_gpu};
use serde_json::json;

#[derive(Clone, Copy, Debug)]
enum Operation {
    Kernel,
    Graph,
    Upload,
    Download,
    DeviceCopy,
    Memset,
}

const OPERATIONS: [Operation; 6] = {
    use Operation::*;
    [Kernel, Graph, Upload, Download, DeviceCopy, Memset]
};
/// Bytes, or for kernels nanoseconds.
const SIZES: [usize; 3] = [8, 64 << 10, 8 << 20];
const STREAMS: [usize; 3] = [1, 2, 4];
const GRAPH_KERNELS: usize = 3;
/// The GPU's own clock ticks about once a microsecond.
const SPIN_SLACK: Duration = Duration::from_micros(2);

struct Lane {
    stream: Arc<CudaStream>,
    buffers: [CudaSlice<u8>; 2],
}

fn main() -> Result<()> {
    let gpu = open_gpu(0)?;
    let spin = Spin::load(&gpu)?;
    let mut failures = Vec::new();
    let mut cases = 0;
    for operation in OPERATIONS {
        for (size, streams) in SIZES.into_iter().flat_map(|size| STREAMS.map(|n| (size, n))) {
            let lane = |_| {
                let stream = gpu.new_stream()?;
                anyhow::Ok(Lane {
                    buffers: [stream.alloc_zeros(size)?, stream.alloc_zeros(size)?],
                    stream,
                })
            };
            let mut lanes = (0..streams).map(lane).collect::<Result<Vec<_>>>()?;
            if let Err(error) = run(operation, size, &mut lanes, &spin) {
                failures.push(format!("{operation:?} of {size} on {streams} streams: {error:#}"));
            }
            gpu.synchronize()?;
            cases += 1;
        }
    }
    println!("{}", json!({"cases": cases, "failures": failures}));
    Ok(())
}

fn run(operation: Operation, size: usize, lanes: &mut [Lane], spin: &Spin) -> Result<()> {
    // This is still running when the profiler starts, and holds the case's own work up.
    spin.launch(&lanes[0].stream, Duration::from_millis(10))?;
    let profiler = Profiler::builder().start()?;
    let mut graphs = Vec::new();
    for (number, Lane { stream, buffers: [first, second] }) in lanes.iter_mut().enumerate() {
        kerntape::cudarc::name_stream(stream, &number.to_string());
        let _span = span!(number.to_string());
        let time = Duration::from_nanos(size as u64);
        match operation {
            Operation::Kernel => spin.launch(stream, time)?,
            Operation::Graph => {
                stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
                (0..GRAPH_KERNELS).try_for_each(|_| spin.launch(stream, time))?;
                let graph = stream.end_capture(sys::CUgraphInstantiate_flags(0))?;
                graphs.push(graph.context("the capture gave no graph")?);
                graphs[number].launch()?;
            }
            Operation::Upload => stream.memcpy_htod(&vec![1; size], first)?,
            Operation::Download => drop(stream.clone_dtoh(first)?),
            Operation::DeviceCopy => stream.memcpy_dtod(first, second)?,
            Operation::Memset => stream.memset_zeros(first)?,
        }
    }
    // Nothing has waited for the work: that is the profiler's job.
    let trace = profiler.stop()?;

    ensure!(trace.why_no_gpu().is_none(), "{:?}", trace.why_no_gpu());
    ensure!(trace.process().losses.describe().is_none(), "{:?}", trace.process().losses);
    let each = if matches!(operation, Operation::Graph) { GRAPH_KERNELS } else { 1 };
    ensure!(trace.gpu().events().count() == each * lanes.len(), "the trace has {:?}", trace.gpu());
    for name in (0..lanes.len()).map(|number| number.to_string()) {
        let work = trace.span(&name).context("a span is missing")?.gpu();
        ensure!(work.events().count() == each, "span {name} has {work:?}");
        for event in work.events() {
            ensure!(is_right(event, operation, size as u64), "{event:?} is {:?}", event.work());
            let stream =
                trace.process().stream_names.get(&0).and_then(|s| s.get(&event.work().stream));
            // The driver may run a graph's nodes on streams of its own.
            ensure!(stream == Some(&name) || each > 1, "{event:?} ran on stream {stream:?}");
        }
    }
    Ok(())
}

fn is_right(event: GpuEvent, operation: Operation, size: u64) -> bool {
    let Some(duration) = event.duration() else { return false };
    let copy = |kind| matches!(event.work().detail, Detail::Memcpy(c) if (c.kind, c.bytes) == (kind, size));
    match operation {
        Operation::Kernel | Operation::Graph => {
            event.name() == "spin" && duration + SPIN_SLACK >= Duration::from_nanos(size)
        }
        Operation::Upload => copy(CopyKind::HostToDevice),
        Operation::Download => copy(CopyKind::DeviceToHost),
        Operation::DeviceCopy => copy(CopyKind::DeviceToDevice),
        Operation::Memset => {
            matches!(event.work().detail, Detail::Memset(set) if set.bytes == size)
        }
    }
}
