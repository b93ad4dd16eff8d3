/* A profiler of the job's own, which counts kernels. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

enum { BUFFER_BYTES = 1 << 20, CONCURRENT_KERNEL = 10, FORCED = 1 };

static int (*subscribe)(void **, void *, void *), (*register_callbacks)(void *, void *),
    (*enable)(int), (*disable)(int), (*flush)(int), (*next_record)(void *, size_t, uint32_t **);
static int kernels;

static void look_up_with(void *(*find)(void *, const char *), void *handle) {
    subscribe = find(handle, "cuptiSubscribe");
    register_callbacks = find(handle, "cuptiActivityRegisterCallbacks");
    enable = find(handle, "cuptiActivityEnable");
    disable = find(handle, "cuptiActivityDisable");
    flush = find(handle, "cuptiActivityFlushAll");
    next_record = find(handle, "cuptiActivityGetNextRecord");
}

/* A null handle finds what linking would. */
void look_up(void *handle) { look_up_with(dlsym, handle); }

/* With the C library's own dlsym, which nothing stands in front of. */
void look_up_unseen(void *handle) {
    look_up_with(dlsym(dlopen("libc.so.6", RTLD_LAZY), "dlsym"), handle);
}

/* This library is loaded locally, so only a lookup that comes from it finds its functions. */
int finds_itself(void) { return dlsym(RTLD_DEFAULT, "finds_itself") == (void *)finds_itself; }

static void request(void **buffer, size_t *size, size_t *max_records) {
    *buffer = malloc(*size = BUFFER_BYTES);
    *max_records = 0;
}

static void complete(void *context, uint32_t stream, void *buffer, size_t size, size_t valid) {
    for (uint32_t *kind = NULL; next_record(buffer, valid, &kind) == 0;)
        kernels += *kind == CONCURRENT_KERNEL;
}

int start(int subscribes) {
    void *subscriber;
    int result = subscribes ? subscribe(&subscriber, NULL, NULL) : 0;
    return result ?: register_callbacks(request, complete) ?: enable(CONCURRENT_KERNEL);
}

int stop(void) {
    disable(CONCURRENT_KERNEL);
    flush(FORCED);
    return kernels;
}
