/* Profiles a loop from C:
 *   cc examples/spans.c -Iagent/preload/include -Ltarget/release -lkerntape -o spans
 *   LD_LIBRARY_PATH=target/release ./spans */
#include <inttypes.h>
#include <stdio.h>

#include "kerntape.h"

static int fail(void) {
    fprintf(stderr, "%s\n", kerntape_last_error());
    return 1;
}

int main(void) {
    KerntapeProfiler *profiler = kerntape_start(NULL);
    if (!profiler) return fail();
    for (int step = 0; step < 3; step++) {
        uint64_t span = kerntape_span_begin("forward");
        /* launch kernels */
        kerntape_span_end(span);
        kerntape_step(32);
    }
    KerntapeTrace *trace = kerntape_profiler_stop(profiler);
    if (!trace || !kerntape_trace_write_chrome(trace, "trace.json")) return fail();

    fputs(kerntape_trace_describe(trace), stdout);
    KerntapeGpuTotals forward = kerntape_trace_gpu(trace, kerntape_trace_find_span(trace, "forward"));
    printf("forward launched %" PRIu64 " kernels\n", forward.kernels);
    kerntape_trace_free(trace);
    kerntape_profiler_free(profiler);
    return 0;
}
