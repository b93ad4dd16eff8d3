/* Prints this CPython's line of agent/src/sources/python/layouts.rs. */
#define Py_BUILD_CORE
#include <Python.h>
#include <stddef.h>
#include <stdio.h>

#if PY_MINOR_VERSION == 10
#include <frameobject.h>
#elif PY_MINOR_VERSION < 14
#include <internal/pycore_frame.h>
#else
#include <internal/pycore_interpframe_structs.h>
#endif

#define STATE(field) offsetof(PyThreadState, field)
#define FRAME(field) offsetof(_PyInterpreterFrame, field)
#define CODE(field) offsetof(PyCodeObject, field)
#define IN_FRAME "], caller: %zu, code: %zu, instruction: %zu, bytecode: "

int main(void) {
    printf("(%d, Layout { innermost: &[", PY_MINOR_VERSION);
#if PY_MINOR_VERSION == 10
    printf("%zu" IN_FRAME "None", STATE(frame), offsetof(PyFrameObject, f_back),
           offsetof(PyFrameObject, f_code), offsetof(PyFrameObject, f_lasti));
#elif PY_MINOR_VERSION < 13
    printf("%zu, %zu" IN_FRAME "Some(%zu)", STATE(cframe), offsetof(_PyCFrame, current_frame),
           FRAME(previous), FRAME(f_code), FRAME(prev_instr), CODE(co_code_adaptive));
#else
    printf("%zu" IN_FRAME "Some(%zu)", STATE(current_frame), FRAME(previous), FRAME(f_executable),
           FRAME(instr_ptr), CODE(co_code_adaptive));
#endif
    printf(", file: %zu, function: %zu })\n", CODE(co_filename), CODE(co_name));
}
