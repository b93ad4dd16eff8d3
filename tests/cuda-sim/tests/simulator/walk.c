/* Walks the buffer in a file with NVIDIA's libcupti. Prints each record's offset, and then the
 * result that ended the walk. */
#include <cupti_activity.h>
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
    static _Alignas(8) uint8_t buffer[1 << 16];
    FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
    /* From 13.2 CUPTI does nothing without a driver. */
    if (!file || !dlopen("libcuda.so.1", RTLD_NOW)) return 2;
    size_t valid = fread(buffer, 1, sizeof buffer, file);

    CUpti_Activity *record = NULL;
    CUptiResult result;
    while ((result = cuptiActivityGetNextRecord(buffer, valid, &record)) == CUPTI_SUCCESS)
        printf("%td ", (uint8_t *)record - buffer);
    printf("%d", result);
    return 0;
}
