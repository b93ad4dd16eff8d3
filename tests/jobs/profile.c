/* Calls every function of kerntape.h, rightly and wrongly. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kerntape.h"

int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuModuleLoadData(void **, const char *), cuModuleGetFunction(void **, void *, const char *);
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
                   void **, void **);

static void *spin;

static void open_gpu(void) {
    void *context, *module;
    assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    assert(!cuModuleLoadData(&module, ".version 7.0\n.target sm_70\n.address_size 64\n"
                                      ".visible .entry spin(.param .u64 ns) { ret; }"));
    assert(!cuModuleGetFunction(&spin, module, "spin"));
}

static void launch(uint64_t nanoseconds) {
    void *parameters[] = {&nanoseconds};
    assert(!cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
}

static int failed_with(const char *part) { return strstr(kerntape_last_error(), part) != NULL; }

static void records_and_answers(void) {
    KerntapeProfiler *profiler = kerntape_start(NULL);
    assert(kerntape_is_recording() && !kerntape_start(NULL) && failed_with("another"));
    uint64_t outer = kerntape_span_begin_with(KERNTAPE_SPAN_KIND_FORWARD, "outer", "{\"n\": 1}");
    uint64_t inner = kerntape_span_begin("inner \xff");
    launch(1000), launch(2000);
    KerntapeMemoryEvent freed = {.kind = KERNTAPE_MEMORY_EVENT_KIND_FREE, .place = "CPU", .bytes = 8};
    assert(kerntape_record_memory(&freed));
    assert(kerntape_record_supplement("{\"op_type\": \"add\", \"input_shapes\": {\"X\": [[2]]}}"));
    assert(!kerntape_record_supplement("{\"shapes\": 1}") && failed_with("shapes"));
    kerntape_span_end(inner), kerntape_span_end(inner), kerntape_span_end(~0ull), kerntape_span_end(0);
    launch(4000);
    kerntape_span_end(outer);
    kerntape_span_end(kerntape_span_begin_with(200, NULL, "{not JSON"));
    kerntape_mark("mark", NULL), kerntape_counter("loss", 0.5);

    KerntapeTrace *snapshot = kerntape_profiler_snapshot(profiler, UINT64_MAX);
    KerntapeTrace *trace = kerntape_profiler_stop(profiler);
    assert(!kerntape_profiler_stop(profiler) && failed_with("stopped already"));
    kerntape_profiler_free(profiler);
    assert(kerntape_trace_span_count(snapshot) == 5 && kerntape_trace_span_count(trace) == 5);

    KerntapeSpanInfo info;
    assert(kerntape_trace_span(trace, 0, &info) && info.kind == KERNTAPE_SPAN_KIND_FORWARD);
    assert(info.parent == KERNTAPE_NO_SPAN && !strncmp(info.fields, "{\"n\": 1}", info.fields_length));
    assert(kerntape_trace_span(trace, 1, &info) && info.parent == 0 && info.name_length == 9);
    assert(info.duration_ns != KERNTAPE_UNFINISHED && !kerntape_trace_span(trace, 5, &info));
    assert(kerntape_trace_gpu(trace, kerntape_trace_find_span(trace, "outer")).time_ns == 7000);
    assert(kerntape_trace_gpu(trace, 1).kernels == 2);
    assert(kerntape_trace_gpu(trace, KERNTAPE_ALL_SPANS).kernels == 3);
    assert(kerntape_trace_gpu(trace, kerntape_trace_find_span(trace, "missing")).kernels == 0);
    assert(strstr(kerntape_trace_gpu_json(trace, 1), "\"duration_ns\":2000"));
    assert(strstr(kerntape_trace_process_json(trace), "Simulated GPU"));
    assert(!kerntape_trace_why_no_gpu(trace));
    assert(kerntape_trace_write_chrome(trace, "trace.json") && kerntape_trace_write_tape(trace, "a.tape"));
    assert(!kerntape_trace_write_chrome(trace, "/nowhere/a") && failed_with("/nowhere/a"));
    kerntape_trace_free(snapshot), kerntape_trace_free(trace);
}

static void add_time(KerntapeTrace *trace, void *sum) {
    *(uint64_t *)sum += kerntape_trace_gpu(trace, KERNTAPE_ALL_SPANS).time_ns;
    kerntape_trace_free(trace);
}

static void follows_a_schedule(void) {
    uint64_t sum = 0;
    KerntapeBuilder *builder = kerntape_builder_new();
    kerntape_builder_schedule(builder, 0, 1, 1, 1, 2);
    kerntape_builder_on_trace(builder, add_time, &sum);
    kerntape_builder_set(builder, "keep", "8MiB"), kerntape_builder_timeout(builder, 5000000000);
    kerntape_builder_gpu(builder, true), kerntape_builder_timer_only(builder, false);
    assert(strstr(kerntape_builder_describe(builder), "keep: 8.0 MiB"));
    KerntapeProfiler *profiler = kerntape_start(builder);
    for (int step = 0; step < 9; step++) {
        launch(1 << step);
        kerntape_profiler_add_loading_time(profiler, 10);
        kerntape_profiler_step(profiler, 4);
    }
    KerntapeStepTiming timing = kerntape_profiler_timing(profiler, false);
    assert(timing.samples == 36 && timing.loading.total_ns == 90 && strstr(timing.line, "steps: 9"));
    kerntape_profiler_free(profiler);
    assert(sum == (1 << 2) + (1 << 5));
}

static void takes_null(void) {
    KerntapeBuilder *builder = kerntape_builder_new();
    kerntape_builder_set(builder, NULL, NULL), kerntape_builder_on_trace(builder, NULL, NULL);
    assert(!kerntape_start(builder) && failed_with("no setting"));
    kerntape_builder_set(NULL, "keep", "all"), kerntape_builder_free(NULL);
    kerntape_profiler_step(NULL, 0), kerntape_profiler_free(NULL), kerntape_trace_free(NULL);
    assert(!kerntape_profiler_stop(NULL) && failed_with("the profiler is null"));
    assert(!kerntape_trace_describe(NULL) && !kerntape_trace_span(NULL, 0, NULL));
    assert(!kerntape_record_memory(NULL) && !kerntape_record_supplement(NULL));
    assert(kerntape_trace_find_span(NULL, NULL) == KERNTAPE_NO_SPAN && !kerntape_span_begin("off"));
}

int main(void) {
    assert(strchr(kerntape_version(), '.') && !getenv("CUDA_INJECTION64_PATH"));
    open_gpu();
    records_and_answers();
    follows_a_schedule();
    takes_null();
}
