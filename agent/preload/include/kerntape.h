/* kerntape's profiler, in libkerntape.so. `cargo xtask header` generates this file.
 *
 * A call that fails returns null, false or zeros, and kerntape_last_error() says why. Any pointer may
 * be null. Text that a call returns is valid until the same thread asks for more. */

#ifndef KERNTAPE_H
#define KERNTAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// In place of a span's index: there is none.
#define KERNTAPE_NO_SPAN 18446744073709551615ull

// In place of a span's index: the whole trace.
#define KERNTAPE_ALL_SPANS 18446744073709551614ull

// In place of a length of time that is not known.
#define KERNTAPE_UNFINISHED 18446744073709551615ull

// What an allocator did.
enum KerntapeMemoryEventKind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint8_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // It gave a block to a caller.
  KERNTAPE_MEMORY_EVENT_KIND_ALLOCATE,
  // A caller gave a block back.
  KERNTAPE_MEMORY_EVENT_KIND_FREE,
  // It took memory from the system, for its pool.
  KERNTAPE_MEMORY_EVENT_KIND_RESERVED_ALLOCATE,
  // It gave memory back to the system.
  KERNTAPE_MEMORY_EVENT_KIND_RESERVED_FREE,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum KerntapeMemoryEventKind KerntapeMemoryEventKind;
#else
typedef uint8_t KerntapeMemoryEventKind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// Paddle's event types under Paddle's numbers, then our own. Tapes store the position.
enum KerntapeSpanKind
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint8_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  // A framework's operator.
  KERNTAPE_SPAN_KIND_OPERATOR,
  // Getting the next batch.
  KERNTAPE_SPAN_KIND_DATALOADER,
  // One step of the program, from one call of `step` to the next.
  KERNTAPE_SPAN_KIND_PROFILE_STEP,
  // Host code around a call of CUDA.
  KERNTAPE_SPAN_KIND_CUDA_RUNTIME,
  // Host code around a kernel.
  KERNTAPE_SPAN_KIND_KERNEL,
  // Host code around a copy.
  KERNTAPE_SPAN_KIND_MEMCPY,
  // Host code around a memset.
  KERNTAPE_SPAN_KIND_MEMSET,
  // Anything else. This is the default.
  KERNTAPE_SPAN_KIND_USER_DEFINED,
  // A part of an operator, such as working out its shapes.
  KERNTAPE_SPAN_KIND_OPERATOR_INNER,
  // A model's forward pass.
  KERNTAPE_SPAN_KIND_FORWARD,
  // Its backward pass.
  KERNTAPE_SPAN_KIND_BACKWARD,
  // The optimiser's update.
  KERNTAPE_SPAN_KIND_OPTIMIZATION,
  // Exchanging data with other ranks.
  KERNTAPE_SPAN_KIND_COMMUNICATION,
  // An operator as Python calls it.
  KERNTAPE_SPAN_KIND_PYTHON_OP,
  // Anything else, in Paddle's Python.
  KERNTAPE_SPAN_KIND_PYTHON_USER_DEFINED,
  // Launching an operator's kernel in eager mode.
  KERNTAPE_SPAN_KIND_DYGRAPH_KERNEL_LAUNCH,
  // Launching an operator's kernel from a static graph.
  KERNTAPE_SPAN_KIND_STATIC_KERNEL_LAUNCH,
  // A call of a Python function.
  KERNTAPE_SPAN_KIND_PYTHON_FUNCTION,
  // Something that happened at one moment.
  KERNTAPE_SPAN_KIND_MARK,
  // One sample of a counter, with its figure in the field `value`.
  KERNTAPE_SPAN_KIND_COUNTER,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum KerntapeSpanKind KerntapeSpanKind;
#else
typedef uint8_t KerntapeSpanKind;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

// A profiler's settings. They begin as the `KERNTAPE_*` variables have them.
typedef struct KerntapeBuilder KerntapeBuilder;

// Records all threads of the process, which has one at a time. Any thread may use it.
typedef struct KerntapeProfiler KerntapeProfiler;

// The events of one process, with their trees. It never changes, and any thread may read it.
typedef struct KerntapeTrace KerntapeTrace;

// A string that ends in NUL, or null. It only has to last for the call.
typedef const char *KerntapeText;

// What an allocator did, with its totals afterwards.
typedef struct KerntapeMemoryEvent {
  // A `KerntapeMemoryEventKind`.
  uint8_t kind;
  // Such as "GPU:0" or "CPU".
  KerntapeText place;
  uint64_t address;
  // The block's size, for a free too.
  uint64_t bytes;
  uint64_t current_allocated;
  uint64_t current_reserved;
  uint64_t peak_allocated;
  uint64_t peak_reserved;
} KerntapeMemoryEvent;

// One length of time over several steps, in nanoseconds.
typedef struct KerntapeStepTimes {
  uint64_t total_ns;
  uint64_t mean_ns;
  uint64_t min_ns;
  uint64_t max_ns;
} KerntapeStepTimes;

// The speed of some steps.
typedef struct KerntapeStepTiming {
  uint64_t steps;
  uint64_t samples;
  // 0 if no step was given its samples.
  double samples_per_second;
  struct KerntapeStepTimes step;
  struct KerntapeStepTimes loading;
  // All this as a line for people.
  const char *line;
} KerntapeStepTiming;

// A span, mark or counter sample. Its text is UTF-8 with no NUL after it, and lives as the trace does.
typedef struct KerntapeSpanInfo {
  const char *name;
  size_t name_length;
  // A JSON object, or empty.
  const char *fields;
  size_t fields_length;
  // A `KerntapeSpanKind`.
  uint8_t kind;
  uint64_t thread;
  // Since 1970.
  uint64_t start_ns;
  // `KERNTAPE_UNFINISHED` if it was still open.
  uint64_t duration_ns;
  // The index of the deepest span that wholly holds it, or `KERNTAPE_NO_SPAN`.
  uint64_t parent;
} KerntapeSpanInfo;

// Some work on the GPU.
typedef struct KerntapeGpuTotals {
  uint64_t kernels;
  uint64_t copies;
  uint64_t memsets;
  // What had not ended when the profiler stopped waiting.
  uint64_t unfinished;
  // The sum of the lengths of all that finished.
  uint64_t time_ns;
  uint64_t bytes_to_host;
  uint64_t bytes_to_device;
} KerntapeGpuTotals;

// Every kind, at the index of its number.
#define KerntapeMemoryEventKind_ALL { KerntapeMemoryEventKind_Allocate, KerntapeMemoryEventKind_Free, KerntapeMemoryEventKind_ReservedAllocate, KerntapeMemoryEventKind_ReservedFree, }

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *kerntape_version(void);

// Why this thread's last failed call failed. It is valid until the next one does.
const char *kerntape_last_error(void);

// Whether spans are being recorded now. Ask before work that only a span needs.
bool kerntape_is_recording(void);

// Begins a span, and returns the number to end it with. Names are UTF-8, and are copied.
uint64_t kerntape_span_begin(KerntapeText name);

// As `kerntape_span_begin`, with a `KerntapeSpanKind`, and fields: a JSON object, or null.
uint64_t kerntape_span_begin_with(uint8_t kind, KerntapeText name, KerntapeText fields);

// Ends a span, from any thread and in any order. Ending one again does nothing.
void kerntape_span_end(uint64_t span);

// Records that something happened now. `fields` is a JSON object, or null.
void kerntape_mark(KerntapeText name, KerntapeText fields);

// Records a counter's value now. One that is not finite is left out.
void kerntape_counter(KerntapeText name, double value);

// Ends one step and begins the next, for the running profiler or the preloaded agent.
// `samples` is how many the step had, or 0.
void kerntape_step(uint64_t samples);

// Records an allocation or a free, under the span that is open on this thread.
bool kerntape_record_memory(const struct KerntapeMemoryEvent *event);

// Attaches an operator's details to the span that is open on this thread. `json` has any of:
// `{"op_type": "matmul", "op_id": 1, "input_shapes": {"X": [[64, 128]]}, "dtypes": {"X": ["f32"]},
// "callstack": "...", "attributes": {"transpose": "true"}}`
bool kerntape_record_supplement(KerntapeText json);

// The default settings. `kerntape_start` or `kerntape_builder_free` frees them.
struct KerntapeBuilder *kerntape_builder_new(void);

// Sets an option of `kerntape run`, such as "keep" to "64MiB". A bad one makes the start fail.
void kerntape_builder_set(struct KerntapeBuilder *builder, KerntapeText name, KerntapeText value);

// After `skip_first` steps come `repeat` cycles, or with 0 no end of them. Each has `closed` steps,
// `ready` steps that are thrown away, and `record` steps that make a trace.
void kerntape_builder_schedule(struct KerntapeBuilder *builder,
                               uint64_t skip_first,
                               uint64_t closed,
                               uint64_t ready,
                               uint64_t record,
                               uint64_t repeat);

// Has `callback` called with each finished trace, which it must free, on the profiler's own thread.
void kerntape_builder_on_trace(struct KerntapeBuilder *builder,
                               void (*callback)(struct KerntapeTrace *trace, void *data),
                               void *data);

// Records no events, and only times steps.
void kerntape_builder_timer_only(struct KerntapeBuilder *builder, bool timer_only);

// With false, records host events alone and leaves CUPTI to others.
void kerntape_builder_gpu(struct KerntapeBuilder *builder, bool gpu);

// How long a stop or a snapshot waits for the GPU. The default is 10 seconds.
void kerntape_builder_timeout(struct KerntapeBuilder *builder, uint64_t nanoseconds);

// The settings that are in effect, a line each.
const char *kerntape_builder_describe(const struct KerntapeBuilder *builder);

// Frees settings that were not used.
void kerntape_builder_free(struct KerntapeBuilder *builder);

// Starts recording, and frees `builder`. Null stands for the default settings. With no GPU or no
// CUPTI it records the host alone. It fails if a setting is bad or another profiler is running.
struct KerntapeProfiler *kerntape_start(struct KerntapeBuilder *builder);

// As `kerntape_step`, but only ever for this profiler.
void kerntape_profiler_step(const struct KerntapeProfiler *profiler, uint64_t samples);

// Counts time in this step as loading data.
void kerntape_profiler_add_loading_time(const struct KerntapeProfiler *profiler,
                                        uint64_t nanoseconds);

// The speed of all steps so far or, if `recent`, of those since that was last asked for.
struct KerntapeStepTiming kerntape_profiler_timing(const struct KerntapeProfiler *profiler,
                                                   bool recent);

// The events of the last `nanoseconds`, with the work that they launched. Recording goes on.
struct KerntapeTrace *kerntape_profiler_snapshot(const struct KerntapeProfiler *profiler,
                                                 uint64_t nanoseconds);

// Stops, waits a bounded time for the GPU, and returns the trace. A second stop fails.
struct KerntapeTrace *kerntape_profiler_stop(const struct KerntapeProfiler *profiler);

// Stops it if need be, and frees it.
void kerntape_profiler_free(struct KerntapeProfiler *profiler);

// Writes a Chrome trace. A name that ends in ".gz" gets it compressed.
bool kerntape_trace_write_chrome(const struct KerntapeTrace *trace, KerntapeText path);

// Writes a tape.
bool kerntape_trace_write_tape(const struct KerntapeTrace *trace, KerntapeText path);

// Why the GPU was not recorded, or null if it was.
const char *kerntape_trace_why_no_gpu(const struct KerntapeTrace *trace);

// The process's details as JSON: its devices, its `losses`, whether it is `complete`, and more.
const char *kerntape_trace_process_json(const struct KerntapeTrace *trace);

// The spans as an indented tree, each with its time on the host and on the GPU.
const char *kerntape_trace_describe(const struct KerntapeTrace *trace);

// How many spans, marks and counter samples it has. Their indexes go by thread and then by start.
uint64_t kerntape_trace_span_count(const struct KerntapeTrace *trace);

// The index of the first span called `name`, or `KERNTAPE_NO_SPAN`.
uint64_t kerntape_trace_find_span(const struct KerntapeTrace *trace, KerntapeText name);

// Fills `info`. It fails if there is no such span.
bool kerntape_trace_span(const struct KerntapeTrace *trace,
                         uint64_t index,
                         struct KerntapeSpanInfo *info);

// The work that a span's thread launched while it was open or, for `KERNTAPE_ALL_SPANS`, all work.
struct KerntapeGpuTotals kerntape_trace_gpu(const struct KerntapeTrace *trace, uint64_t span);

// The same work piece by piece, as a JSON list. Each has `kind` ("kernel", "copy", "memset" or
// "graph"), `name`, `device`, `stream`, `start_ns` and `duration_ns`, which is null if unfinished.
const char *kerntape_trace_gpu_json(const struct KerntapeTrace *trace, uint64_t span);

// Frees a trace.
void kerntape_trace_free(struct KerntapeTrace *trace);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* KERNTAPE_H */
