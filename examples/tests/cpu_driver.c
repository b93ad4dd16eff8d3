/* A libcuda.so that runs the kernels of `train` on the CPU. It links the simulator, whose device
 * memory is host memory, and leaves all other calls to it. */
#include <stdlib.h>
#include <string.h>

static struct { unsigned x; } blockIdx, blockDim, threadIdx;

#define KERNEL static void
#include "../train/kernels.cu"

#define FLOATS(n) (*(float **)arguments[n])
#define INT(n) (*(int *)arguments[n])
#define LAYER FLOATS(0), FLOATS(1), FLOATS(2), INT(3), INT(4), INT(5)
#define RUN(kernel, ...) if (strcmp(name, #kernel) == 0) kernel(__VA_ARGS__)

static void run_thread(const char *name, void **arguments) {
    RUN(linear, LAYER);
    else RUN(linear_input_grad, LAYER);
    else RUN(linear_weight_grad, LAYER);
    else RUN(relu, FLOATS(0), INT(1));
    else RUN(relu_grad, FLOATS(0), FLOATS(1), INT(2));
    else RUN(squared_error, FLOATS(0), FLOATS(1), FLOATS(2), FLOATS(3), INT(4));
    else RUN(sgd, FLOATS(0), FLOATS(1), *(float *)arguments[2], INT(3));
    else abort();
}

int cuModuleGetFunction(char **function, void *module, const char *name) {
    *function = strdup(name);
    return 0;
}

int cuLaunchKernel(const char *name, unsigned blocks, unsigned grid_y, unsigned grid_z,
                   unsigned threads, unsigned block_y, unsigned block_z, unsigned shared,
                   void *stream, void **arguments, void **extra) {
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) run_thread(name, arguments);
    return 0;
}
