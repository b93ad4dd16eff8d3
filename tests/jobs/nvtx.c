/* Uses each part of NVTX, through NVIDIA's headers. Each function is one test's job. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As in nvToolsExtCuda.h, which needs cuda.h. */
#define CUDA_DEVICE 0x40001
#define CUDA_STREAM 0x40003

static nvtxEventAttributes_t named(const char *name) {
    return (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name};
}

int push(const char *name) { return nvtxRangePushA(name); }
int pop(void) { return nvtxRangePop(); }
nvtxRangeId_t start(const char *name) { return nvtxRangeStartA(name); }
void end(nvtxRangeId_t id) { nvtxRangeEnd(id); }

static void *end_elsewhere(void *id) {
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return NULL;
}

static void name_resource(int type, void *identifier, const char *name) {
    nvtxResourceAttributes_t resource = {
        .version = NVTX_VERSION, .size = NVTX_RESOURCE_ATTRIB_STRUCT_SIZE, .identifierType = type,
        .identifier.pValue = identifier, .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = name};
    nvtxDomainResourceDestroy(nvtxDomainResourceCreate(NULL, &resource));
}

void everything(void (*launch)(void), void *stream) {
    nvtxNameOsThreadW(syscall(SYS_gettid), L"trainer");
    name_resource(CUDA_DEVICE, NULL, "policy");
    name_resource(CUDA_STREAM, stream, "uploads");

    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"my \"lib\"");
    nvtxDomainNameCategoryA(domain, 3, "io");
    nvtxEventAttributes_t event = named(NULL);
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringW(domain, L"registered");
    event.category = 3;
    event.payloadType = NVTX_PAYLOAD_TYPE_INT32;
    event.payload.iValue = -5;

    /* Each domain has its own stack, so the first of these ends first. */
    nvtxDomainRangePushEx(domain, &event);
    nvtxRangePushW(L"wide \u00e9\U0001F600");
    launch();
    nvtxDomainRangePop(domain);
    usleep(100);
    nvtxRangePop();

    nvtxRangeId_t id = nvtxRangeStartA("bad \xff bytes");
    pthread_t thread;
    pthread_create(&thread, NULL, end_elsewhere, &id);
    pthread_join(thread, NULL);

    event = named("mark");
    event.category = 3;
    event.payloadType = NVTX_PAYLOAD_TYPE_DOUBLE;
    event.payload.dValue = 0.5;
    nvtxMarkEx(&event);

    struct batch { char flag; size_t tokens; float loss; } batch = {1, 4096, 0.25};
    nvtxPayloadSchemaEntry_t entries[] = {{0, NVTX_PAYLOAD_ENTRY_TYPE_CHAR, "flag"},
                                          {0, NVTX_PAYLOAD_ENTRY_TYPE_SIZE, "tokens"},
                                          {0, NVTX_PAYLOAD_ENTRY_TYPE_FLOAT, "loss", NULL, 0, offsetof(struct batch, loss)},
                                          {0}};
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES,
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries};
    nvtxPayloadData_t data = {nvtxPayloadSchemaRegister(domain, &schema), sizeof batch, &batch};
    event = named("struct");
    event.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    event.reserved0 = 1;
    event.payload.ullValue = (uintptr_t)&data;
    nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &event));
    data.size = offsetof(struct batch, loss);
    event.message.ascii = "short struct";
    nvtxDomainMarkEx(domain, &event);
    nvtxDomainDestroy(domain);
}

/* As NCCL does. A range states a new communicator as it ends. */
void join_communicator(uint64_t id, int size, int rank) {
    struct { uint64_t id; int size, rank; } joined = {id, size, rank};
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    nvtxPayloadSchemaEntry_t entries[] = {{0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "NCCL communicator ID"},
                                          {0, NVTX_PAYLOAD_ENTRY_TYPE_INT, "No. of ranks"},
                                          {0, NVTX_PAYLOAD_ENTRY_TYPE_INT, "Rank"},
                                          {0}};
    nvtxPayloadSchemaAttr_t schema = {.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries};
    nvtxPayloadData_t data = {nvtxPayloadSchemaRegister(domain, &schema), sizeof joined, &joined};
    nvtxEventAttributes_t event = named("ncclCommInitRank");
    nvtxDomainRangePushEx(domain, &event);
    nvtxRangePopPayload(domain, &data, 1);
}

void collective(const char *name, uint64_t id, void (*launch)(void)) {
    static uint64_t schema_id;
    struct { uint64_t id; size_t bytes; } call = {id, 1 << 20};
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    nvtxPayloadSchemaEntry_t entries[] = {{0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "NCCL communicator ID"},
                                          {0, NVTX_PAYLOAD_ENTRY_TYPE_SIZE, "Message size [bytes]"},
                                          {0}};
    nvtxPayloadSchemaAttr_t schema = {.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries};
    schema_id = schema_id ? schema_id : nvtxPayloadSchemaRegister(domain, &schema);
    nvtxPayloadData_t data = {schema_id, sizeof call, &call};
    nvtxEventAttributes_t event = named(name);
    event.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    event.reserved0 = 1;
    event.payload.ullValue = (uintptr_t)&data;
    nvtxDomainRangePushEx(domain, &event);
    launch();
    nvtxDomainRangePop(domain);
}

void end_group_with_a_kernel(void (*launch)(void)) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    nvtxEventAttributes_t event = named("ncclGroupEnd");
    nvtxDomainRangePushEx(domain, &event);
    launch();
    nvtxDomainRangePop(domain);
}

void distinct_names(long first, long count) {
    char name[64];
    for (long i = first; i < first + count; i++) {
        snprintf(name, sizeof name, "request %ld", i);
        nvtxRangePushA(name);
        nvtxRangePop();
        if (i % 1000 == 0)
            usleep(2000);
    }
}

typedef int Launch(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);

void tightly_wrapped_launches(Launch *launch, void *kernel, long count) {
    uint64_t nanoseconds = 1;
    void *parameters[] = {&nanoseconds};
    for (long i = 0; i < count; i++) {
        nvtxRangePushA("launch");
        launch(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL);
        nvtxRangePop();
        if (i % 1000 == 0)
            usleep(1000);
    }
}
