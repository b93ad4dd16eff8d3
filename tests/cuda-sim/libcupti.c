/* One release's libcupti, compiled with -DRELEASE=12040 and the like. It decides which functions
 * exist, and forwards them to src/cupti/entry_points.rs in the simulator's libcuda. */
#include <stdint.h>

/* Every function takes at most four integers or pointers, so one signature passes them all on. */
typedef uintptr_t word;

#define FORWARD(name)                                                                              \
    int sim_##name(uint32_t release, word, word, word, word);                                      \
    int name(word a, word b, word c, word d) { return sim_##name(RELEASE, a, b, c, d); }

#define ANSWER(name, result)                                                                       \
    int name(void) { return result; }

enum { SUCCESS = 0, NOT_SUPPORTED = 27 };

FORWARD(cuptiActivityDisable)
FORWARD(cuptiActivityEnable)
FORWARD(cuptiActivityFlushAll)
FORWARD(cuptiActivityGetNextRecord)
FORWARD(cuptiActivityGetNumDroppedRecords)
FORWARD(cuptiActivityRegisterCallbacks)
FORWARD(cuptiActivityRegisterTimestampCallback)
FORWARD(cuptiActivitySetAttribute)
FORWARD(cuptiEnableCallback)
FORWARD(cuptiFinalize)
FORWARD(cuptiGetCallbackName)
FORWARD(cuptiGetResultString)
FORWARD(cuptiGetStreamIdEx)
FORWARD(cuptiGetTimestamp)
FORWARD(cuptiGetVersion)
FORWARD(cuptiSetThreadIdType)
FORWARD(cuptiSubscribe)
FORWARD(cuptiUnsubscribe)

#if RELEASE >= 12050
FORWARD(cuptiActivityEnableDriverApi)
FORWARD(cuptiActivityEnableRuntimeApi)
#endif

/* PyTorch imports these. The simulator has no whole domains and no external correlations. */
ANSWER(cuptiActivityDisableContext, NOT_SUPPORTED)
ANSWER(cuptiActivityEnableContext, NOT_SUPPORTED)
ANSWER(cuptiActivityPopExternalCorrelationId, SUCCESS)
ANSWER(cuptiActivityPushExternalCorrelationId, SUCCESS)
ANSWER(cuptiEnableDomain, SUCCESS)
#if RELEASE >= 13000
ANSWER(cuptiActivityEnableCudaEventDeviceTimestamps, SUCCESS)
#endif
