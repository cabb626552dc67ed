/* Where each of many strings lies in one buffer. layout.py states the same for Python. */
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

/* Packed, because a caller's buffer may start at any address. */
typedef struct __attribute__((packed, may_alias)) {
    uint32_t start, end;
} Span;

typedef struct {
    const char *text;
    const Span *spans;
    size_t count;
    size_t total_bytes; /* of the strings */
} Strings;

/* Take two bytes objects, which cannot change once they are checked. Raise unless each span is inside. */
static inline bool open_strings(PyObject *text, PyObject *spans, Strings *strings) {
    size_t size = PyBytes_Size(text), spans_size = PyBytes_Size(spans);
    const Span *first = (const Span *)PyBytes_AsString(spans);
    *strings = (Strings){PyBytes_AsString(text), first, spans_size / sizeof(Span), 0};
    bool valid = spans_size % sizeof(Span) == 0;
    for (size_t i = 0; i < strings->count; i++) {
        Span span = strings->spans[i];
        valid &= span.start <= span.end && span.end <= size;
        strings->total_bytes += span.end - span.start;
    }
    if (!valid) PyErr_SetString(PyExc_ValueError, "a span is not inside the text");
    return valid;
}
