/* Prints what NVIDIA's calculator says of many launch shapes on one device.
 * Arguments: major, minor, threads per SM, shared memory per SM, most shared memory per block.
 * Each line: threads, registers, static and dynamic shared memory, resident blocks. */
#include <cuda_occupancy.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    if (count != 6) return 2;
    cudaOccDeviceProp device = {
        .computeMajor = atoi(arguments[1]),
        .computeMinor = atoi(arguments[2]),
        .maxThreadsPerMultiprocessor = atoi(arguments[3]),
        .sharedMemPerMultiprocessor = atoi(arguments[4]),
        .sharedMemPerBlockOptin = atoi(arguments[5]),
        .sharedMemPerBlock = 48 << 10,
        .maxThreadsPerBlock = 1024,
        .regsPerBlock = 65536,
        .regsPerMultiprocessor = 65536,
        .warpSize = 32,
        .numSms = 1,
    };
    device.reservedSharedMemPerBlock = device.computeMajor >= 8 ? 1024 : 0;
    cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};

    for (int threads = 1; threads <= 1024; threads += 31) {
        for (int registers = 0; registers <= 255; registers += 15) {
            for (size_t shared = 0; shared <= device.sharedMemPerBlockOptin;
                 shared += 97 + shared / 9) {
                size_t fixed = shared / 8, dynamic = shared - fixed;
                cudaOccFuncAttributes kernel = {
                    .maxThreadsPerBlock = 1024,
                    .numRegs = registers,
                    .sharedSizeBytes = fixed,
                    .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
                    .maxDynamicSharedSizeBytes = dynamic,
                    .numBlockBarriers = 1,
                };
                cudaOccResult result;
                if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state,
                                                            threads, dynamic))
                    return 1;
                printf("%d %d %zu %zu %d\n", threads, registers, fixed, dynamic,
                       result.activeBlocksPerMultiprocessor);
            }
        }
    }
    return 0;
}
