/* NVIDIA's runtime refuses the simulator's driver, and PyTorch leaves CUPTI alone if it counts no GPU. */
int cudaGetDeviceCount(int *count) {
    *count = 1;
    return 0;
}
