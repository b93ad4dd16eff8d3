/* A library that starts CUDA while it is being loaded, and so under the loader's lock. */
#include <dlfcn.h>

__attribute__((constructor)) static void start(void) {
    int (*init)(int) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit");
    init(0);
}
