//! Starting and stopping.

use std::ffi::{c_char, c_void};
use std::time::Duration;

use agent::injection::contain;
use agent::{Schedule, Timing};

use super::trace::Trace;
use super::{Text, answer, answer_text, given};

/// A profiler's settings. They begin as the `KERNTAPE_*` variables have them.
pub struct Builder(Option<agent::Builder>);

/// Records all threads of the process, which has one at a time. Any thread may use it.
pub struct Profiler(agent::Profiler);

fn change(builder: Option<&mut Builder>, edit: impl FnOnce(agent::Builder) -> agent::Builder) {
    contain(|| builder.map(|builder| builder.0 = builder.0.take().map(edit)));
}

/// The default settings. `kerntape_start` or `kerntape_builder_free` frees them.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_new() -> Option<Box<Builder>> {
    contain(|| Box::new(Builder(Some(agent::Profiler::builder()))))
}

/// Sets an option of `kerntape run`, such as "keep" to "64MiB". A bad one makes the start fail.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_set(builder: Option<&mut Builder>, name: Text, value: Text) {
    change(builder, |it| it.set(&name.get().unwrap_or_default(), value.path().unwrap_or_default()));
}

/// After `skip_first` steps come `repeat` cycles, or with 0 no end of them. Each has `closed` steps,
/// `ready` steps that are thrown away, and `record` steps that make a trace.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_schedule(
    builder: Option<&mut Builder>,
    skip_first: u64,
    closed: u64,
    ready: u64,
    record: u64,
    repeat: u64,
) {
    change(builder, |it| it.schedule(Schedule { skip_first, closed, ready, record, repeat }));
}

/// Has `callback` called with each finished trace, which it must free, on the profiler's own thread.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_on_trace(
    builder: Option<&mut Builder>,
    callback: Option<extern "C" fn(trace: Box<Trace>, data: *mut c_void)>,
    data: *mut c_void,
) {
    let data = data.expose_provenance();
    if let Some(callback) = callback {
        let data = move || std::ptr::with_exposed_provenance_mut(data);
        change(builder, |it| it.on_trace(move |trace| callback(Trace::boxed(trace), data())));
    }
}

/// Records no events, and only times steps.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_timer_only(builder: Option<&mut Builder>, timer_only: bool) {
    change(builder, |it| it.timer_only(timer_only));
}

/// With false, records host events alone and leaves CUPTI to others.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_gpu(builder: Option<&mut Builder>, gpu: bool) {
    change(builder, |it| it.gpu(gpu));
}

/// How long a stop or a snapshot waits for the GPU. The default is 10 seconds.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_timeout(builder: Option<&mut Builder>, nanoseconds: u64) {
    change(builder, |it| it.timeout(Duration::from_nanos(nanoseconds)));
}

/// The settings that are in effect, a line each.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_describe(builder: Option<&Builder>) -> *const c_char {
    answer_text(|| Ok(given(builder.and_then(|it| it.0.as_ref()), "builder")?.to_string()))
}

/// Frees settings that were not used.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_builder_free(builder: Option<Box<Builder>>) {
    contain(|| drop(builder));
}

/// Starts recording, and frees `builder`. Null stands for the default settings. With no GPU or no
/// CUPTI it records the host alone. It fails if a setting is bad or another profiler is running.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_start(builder: Option<Box<Builder>>) -> Option<Box<Profiler>> {
    answer(|| {
        let builder = builder.and_then(|it| it.0).unwrap_or_else(agent::Profiler::builder);
        Ok(Some(Box::new(Profiler(builder.start()?))))
    })
}

/// As `kerntape_step`, but only ever for this profiler.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_profiler_step(profiler: Option<&Profiler>, samples: u64) {
    contain(|| profiler.map(|it| it.0.step_with_samples(samples)));
}

/// Counts time in this step as loading data.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_profiler_add_loading_time(
    profiler: Option<&Profiler>,
    nanoseconds: u64,
) {
    contain(|| profiler.map(|it| it.0.add_loading_time(Duration::from_nanos(nanoseconds))));
}

/// One length of time over several steps, in nanoseconds.
#[repr(C)]
#[derive(Default)]
pub struct StepTimes {
    total_ns: u64,
    mean_ns: u64,
    min_ns: u64,
    max_ns: u64,
}

/// The speed of some steps.
#[repr(C)]
#[derive(Default)]
pub struct StepTiming {
    steps: u64,
    samples: u64,
    /// 0 if no step was given its samples.
    samples_per_second: f64,
    step: StepTimes,
    loading: StepTimes,
    /// All this as a line for people.
    line: *const c_char,
}

/// The speed of all steps so far or, if `recent`, of those since that was last asked for.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_profiler_timing(
    profiler: Option<&Profiler>,
    recent: bool,
) -> StepTiming {
    let times = |times: agent::StepTimes| {
        let [total_ns, mean_ns, min_ns, max_ns] =
            [times.total, times.mean, times.min, times.max].map(|time| time.as_nanos() as u64);
        StepTimes { total_ns, mean_ns, min_ns, max_ns }
    };
    answer(|| {
        let Profiler(profiler) = given(profiler, "profiler")?;
        let timing: Timing = if recent { profiler.recent_timing() } else { profiler.timing() };
        Ok(StepTiming {
            steps: timing.steps,
            samples: timing.samples,
            samples_per_second: timing.samples_per_second().unwrap_or(0.0),
            step: times(timing.step),
            loading: times(timing.loading),
            line: answer_text(|| Ok(timing.to_string())),
        })
    })
}

/// The events of the last `nanoseconds`, with the work that they launched. Recording goes on.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_profiler_snapshot(
    profiler: Option<&Profiler>,
    nanoseconds: u64,
) -> Option<Box<Trace>> {
    let last = Duration::from_nanos(nanoseconds);
    answer(|| Ok(Some(Trace::boxed(given(profiler, "profiler")?.0.snapshot(last)?))))
}

/// Stops, waits a bounded time for the GPU, and returns the trace. A second stop fails.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_profiler_stop(profiler: Option<&Profiler>) -> Option<Box<Trace>> {
    answer(|| Ok(Some(Trace::boxed(given(profiler, "profiler")?.0.stop()?))))
}

/// Stops it if need be, and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn kerntape_profiler_free(profiler: Option<Box<Profiler>>) {
    contain(|| drop(profiler));
}
