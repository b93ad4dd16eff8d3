// The kernels of a small perceptron, one thread per result. Matrices are row-major, and a layer's
// weights have one row more than it has inputs: the bias.
//
// This is also valid C, so that a test can run it on the CPU. `cargo xtask ptx` compiles it.

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#endif
#define INDEX ((int)(blockIdx.x * blockDim.x + threadIdx.x))

KERNEL linear(const float *x, const float *weights, float *y, int rows, int inputs, int outputs) {
    int row = INDEX / outputs, output = INDEX % outputs;
    if (row >= rows) return;
    float sum = weights[inputs * outputs + output];
    for (int input = 0; input < inputs; input++)
        sum += x[row * inputs + input] * weights[input * outputs + output];
    y[INDEX] = sum;
}

KERNEL linear_input_grad(const float *y_grad, const float *weights, float *x_grad, int rows,
                         int inputs, int outputs) {
    int row = INDEX / inputs, input = INDEX % inputs;
    if (row >= rows) return;
    float sum = 0;
    for (int output = 0; output < outputs; output++)
        sum += y_grad[row * outputs + output] * weights[input * outputs + output];
    x_grad[INDEX] = sum;
}

// Adds to the gradient, so it must be cleared between steps.
KERNEL linear_weight_grad(const float *x, const float *y_grad, float *weight_grad, int rows,
                          int inputs, int outputs) {
    int input = INDEX / outputs, output = INDEX % outputs;
    if (input > inputs) return;
    float sum = 0;
    for (int row = 0; row < rows; row++)
        sum += (input < inputs ? x[row * inputs + input] : 1) * y_grad[row * outputs + output];
    weight_grad[INDEX] += sum;
}

KERNEL relu(float *y, int count) {
    if (INDEX < count && y[INDEX] < 0) y[INDEX] = 0;
}

KERNEL relu_grad(const float *y, float *y_grad, int count) {
    if (INDEX < count && y[INDEX] == 0) y_grad[INDEX] = 0;
}

// Each row's squared error, and the gradient of their mean.
KERNEL squared_error(const float *y, const float *target, float *loss, float *y_grad, int rows) {
    if (INDEX >= rows) return;
    float error = y[INDEX] - target[INDEX];
    loss[INDEX] = error * error;
    y_grad[INDEX] = 2 * error / rows;
}

KERNEL sgd(float *weights, const float *weight_grad, float rate, int count) {
    if (INDEX < count) weights[INDEX] -= rate * weight_grad[INDEX];
}
