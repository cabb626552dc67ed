/* Letting other threads run during a large batch. */
#pragma once

#include <Python.h>

/* Getting the GIL back from a busy thread takes 5 ms, far longer than a smaller batch does. */
enum { KEYS_WORTH_RELEASING_GIL = 2048 };

static inline PyThreadState *release_gil_for(size_t keys) {
    return keys >= KEYS_WORTH_RELEASING_GIL ? PyEval_SaveThread() : NULL;
}

static inline void regain_gil(PyThreadState *thread) {
    if (thread) PyEval_RestoreThread(thread);
}
