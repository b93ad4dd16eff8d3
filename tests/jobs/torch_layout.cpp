// Checks all that agent/src/sources/torch/callback.rs assumes, and prints the offsets that it needs.
#include <ATen/record_function.h>

#include <cstdio>

using at::RecordFunction;
using Callback = at::RecordFunctionCallback;

static_assert(sizeof(Callback) == 40 && std::is_trivially_copyable_v<Callback>);
static_assert(offsetof(Callback, start_) == 0 && offsetof(Callback, end_) == 8);
static_assert(offsetof(Callback, sampling_prob_) == 16 && offsetof(Callback, scopes_) == 24);
static_assert(offsetof(Callback, needs_inputs_) == 34 && offsetof(Callback, needs_ids_) == 36);
static_assert(std::is_same_v<decltype(Callback::start_),
                             std::unique_ptr<at::ObserverContext> (*)(const RecordFunction &)>);
static_assert(std::is_same_v<decltype(Callback::end_),
                             void (*)(const RecordFunction &, at::ObserverContext *)>);
static_assert(sizeof(at::ObserverContext) == 8 && std::has_virtual_destructor_v<at::ObserverContext>);
static_assert(std::is_same_v<decltype(&RecordFunction::name), const char *(RecordFunction::*)() const>);
static_assert(sizeof(at::RecordScope) == 1 && int(at::RecordScope::BACKWARD_FUNCTION) == 1 &&
              int(at::RecordScope::USER_SCOPE) == 7);
static_assert(sizeof(at::StepCallbacks::thread_id_) == 8 && sizeof(RecordFunction::sequence_nr_) == 8 &&
              sizeof(RecordFunction::fwd_thread_id_) == 8);

int main() {
    std::printf("[%zu, %zu, %zu, %zu]", offsetof(RecordFunction, step_callbacks_.thread_id_),
                offsetof(RecordFunction, step_callbacks_.scope_), offsetof(RecordFunction, sequence_nr_),
                offsetof(RecordFunction, fwd_thread_id_));
}
