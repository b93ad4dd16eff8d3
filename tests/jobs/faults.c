/* Preloaded before the agent, this makes the C library fail it, and nobody else.
 *
 * FAULT_PANIC="THREAD N"     The Nth reading of a clock on the thread with that name fails, which
 *                            Rust answers with a panic. "job" is any thread but the agent's.
 *                            It leaves a folder called "panicked".
 * FAULT_SPARE="START SIZE"   No reading fails inside the agent's function at this offset, in hex.
 * FAULT_WRITE="WHAT FROM TO" These writes of the disk's thread fail with the errno WHAT, or else
 *                            block for -WHAT milliseconds. 0 claims too many bytes: a panic.
 * FAULT_CLOCK=1              The wall clock follows the simulator's CUDA_SIM_CLOCK_STEP_*. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static uintptr_t agent_base, agent_start, agent_end, spared_start, spared_size;
static char panic_thread[16];
static int panic_at, write_fault, write_from, write_to, steps_clock;

static int find_agent(struct dl_phdr_info *library, size_t size, void *unused) {
    for (int i = 0; strstr(library->dlpi_name, "libkerntape") && i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            agent_base = library->dlpi_addr;
            agent_start = library->dlpi_addr + segment->p_vaddr;
            agent_end = agent_start + segment->p_memsz;
        }
    }
    return 0;
}

static int is_spared(void) {
    void *callers[6];
    for (int i = backtrace(callers, 6); i--;)
        if ((uintptr_t)callers[i] - agent_base - spared_start < spared_size)
            return 1;
    return 0;
}

__attribute__((constructor)) static void start(void) {
    dl_iterate_phdr(find_agent, NULL);
    is_spared(); /* Its first call loads a library. */
    sscanf(getenv("FAULT_PANIC") ?: "", "%15s %d", panic_thread, &panic_at);
    sscanf(getenv("FAULT_SPARE") ?: "", "%lx %lx", &spared_start, &spared_size);
    sscanf(getenv("FAULT_WRITE") ?: "", "%d %d %d", &write_fault, &write_from, &write_to);
    steps_clock = getenv("FAULT_CLOCK") != NULL;
}

static int is_thread(const char *wanted) {
    char name[16];
    prctl(PR_GET_NAME, name);
    return !strcmp(strncmp(name, "kerntape-", 9) ? "job" : name, wanted);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int readings;
    uintptr_t caller = (uintptr_t)__builtin_return_address(0);
    int is_agent = agent_start <= caller && caller < agent_end;
    if (is_agent && panic_at && is_thread(panic_thread) && !is_spared() &&
        __sync_add_and_fetch(&readings, 1) == panic_at) {
        mkdir("panicked", 0700);
        errno = EINVAL;
        return -1;
    }
    static int (*real)(clockid_t, struct timespec *);
    real = real ?: dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, time);
    if (is_agent && steps_clock && clock == CLOCK_REALTIME) {
        const char *at = getenv("CUDA_SIM_CLOCK_STEP_AT");
        if (at && time->tv_sec * 1000000000LL + time->tv_nsec >= atoll(at))
            time->tv_sec += atoll(getenv("CUDA_SIM_CLOCK_STEP_NS")) / 1000000000;
    }
    return result;
}

ssize_t write(int file, const void *bytes, size_t count) {
    static int writes;
    if (write_to && is_thread("kerntape-disk") && ++writes >= write_from && writes <= write_to) {
        if (write_fault == 0)
            return count + 1;
        if (write_fault > 0) {
            errno = write_fault;
            return -1;
        }
        usleep(-write_fault * 1000u);
    }
    return syscall(SYS_write, file, bytes, count);
}
