/* Prints the nanoseconds that each of a million spans takes. */
#include <stdio.h>
#include <time.h>

#include "kerntape.h"

enum { SPANS = 1000000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void) {
    KerntapeProfiler *profiler = kerntape_start(NULL);
    double started = now();
    for (int span = 0; span < SPANS; span++) kerntape_span_end(kerntape_span_begin("inner"));
    printf("%f\n", (now() - started) / SPANS);
    return kerntape_trace_span_count(kerntape_profiler_stop(profiler)) != SPANS;
}
