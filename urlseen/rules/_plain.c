/* A shortcut through the URL rules for plain URLs. plain_twin.py says what `keys` returns. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "plain_url.h"

/* In the order of PROFILES. */
enum { STANDARD, AGGRESSIVE, NONE };

typedef enum { FINISHED, DOUBTFUL, FAILED } Outcome;

/* Put the key of a URL in its place in the list. A URL that is its own key stays, as the same object. */
static Outcome finish(PyObject *list, Py_ssize_t index, Text url, const Rules *rules) {
    char padded[2 * SCAN_REACH], key[MAX_KEY_BYTES];
    if (!rules->aggressive && size_of(url) >= SCAN_REACH && is_standard_key(url)) return FINISHED;
    Text trimmed = trim(url);
    if (size_of(trimmed) < SCAN_REACH) {
        memset(padded, 0, SCAN_REACH);
        trimmed = (Text){padded + SCAN_REACH, write_text(padded + SCAN_REACH, trimmed)};
    }
    char *end = write_key(key, trimmed, rules);
    if (!end) return DOUBTFUL;
    if (equals(url, (Text){key, end})) return FINISHED;
    PyObject *text = PyUnicode_FromStringAndSize(key, end - key);
    return text && PyList_SetItem(list, index, text) == 0 ? FINISHED : FAILED;
}

/* Return the URL in UTF-8, or nothing if it is not text. The full rules then report that. */
static Text utf8_of(PyObject *url) {
    Py_ssize_t size;
    if (!PyUnicode_CheckExact(url)) return LITERAL("");
    const char *bytes = PyUnicode_AsUTF8AndSize(url, &size);
    if (bytes) return (Text){bytes, bytes + size};
    PyErr_Clear();
    return LITERAL("");
}

static bool append_index(PyObject *list, Py_ssize_t index) {
    PyObject *number = PyLong_FromSsize_t(index);
    bool appended = number && PyList_Append(list, number) == 0;
    Py_XDECREF(number);
    return appended;
}

static Text text_of(PyObject *bytes) {
    const char *start = PyBytes_AsString(bytes);
    return (Text){start, start + PyBytes_Size(bytes)};
}

static PyObject *py_keys(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *urls, *dropped, *tracking;
    int profile;
    Py_ssize_t max_bytes;
    if (!PyArg_ParseTuple(arguments, "OiSSn", &urls, &profile, &dropped, &tracking, &max_bytes)) return NULL;
    Rules rules = {profile == AGGRESSIVE, text_of(dropped), text_of(tracking)};

    PyObject *keys = PySequence_List(urls);
    PyObject *doubtful = keys ? PyList_New(0) : NULL;
    bool working = doubtful != NULL;
    for (Py_ssize_t i = 0, count = working ? PyList_Size(keys) : 0; working && i < count; i++) {
        Text url = utf8_of(PyList_GetItem(keys, i));
        Outcome outcome = DOUBTFUL;
        if (size_of(url) > 0 && size_of(url) <= (size_t)max_bytes) {
            outcome = profile == NONE ? FINISHED : finish(keys, i, url, &rules);
        }
        working = outcome == FINISHED || (outcome == DOUBTFUL && append_index(doubtful, i));
    }
    PyObject *result = working ? PyTuple_Pack(2, keys, doubtful) : NULL;
    Py_XDECREF(keys);
    Py_XDECREF(doubtful);
    return result;
}

static PyMethodDef functions[] = {{"keys", py_keys, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_plain", .m_methods = functions};

PyMODINIT_FUNC PyInit__plain(void) { return PyModuleDef_Init(&definition); }
