/* Times NVTX ranges, and is also a back end that does nothing. */
#include <nvtx3/nvToolsExt.h>
#include <time.h>

static int nothing(void) { return 0; }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get) {
    NvtxFunctionTable table;
    const NvtxExportTableCallbacks *callbacks = get(NVTX_ETID_CALLBACKS);
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, NULL);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)nothing;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)nothing;
    return 1;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* In bursts, as a job has other work, and the pipeline could not keep up with nothing else. */
double time_ranges(int bursts) {
    const char *names[] = {"forward", "attention", "encoder.layers.11.mlp", "loss"};
    double total = 0;
    for (int burst = 0; burst < bursts; burst++) {
        double started = now();
        for (int i = 0; i < 1000; i++) {
            nvtxRangePushA(names[i % 4]);
            nvtxRangePop();
        }
        total += now() - started;
        while (now() < started + 500e3) {
        }
    }
    return total / bursts / 1000;
}
