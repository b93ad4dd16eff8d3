// Every kernel takes one 64-bit parameter. `cargo xtask ptx` compiles this file.

static __device__ unsigned long long now() {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
}

extern "C" __global__ void spin(unsigned long long nanoseconds) {
    for (unsigned long long start = now(); now() - start < nanoseconds;) {}
}

extern "C" __global__ void empty(unsigned long long) {}

// Needs at least a word of dynamic shared memory for each thread.
extern "C" __global__ void big_shared(unsigned *out) {
    extern __shared__ unsigned words[];
    words[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = words[blockDim.x - 1 - threadIdx.x];
}

namespace known {

template <typename T, int SIZE> __global__ void reverse(T *out) {
    __shared__ T tile[SIZE];
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    tile[thread] = thread;
    __syncthreads();
    out[thread] = tile[SIZE - 1 - thread];
}

template __global__ void reverse<float, 64>(float *);

}

extern "C" __global__ void illegal_address(volatile unsigned *nowhere) { *nowhere = 1; }
