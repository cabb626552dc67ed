/* A shortcut through the URL rules for plain URLs. plain_twin.py says what each function returns. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../../../bloom/urlseen_bloom/gil.h"
#include "../../../bloom/urlseen_bloom/spans.h"
#include "plain_url.h"

/* In the order of PROFILES. */
enum { STANDARD, AGGRESSIVE, NONE };

typedef struct {
    Rules rules;
    bool is_opaque;
    size_t max_bytes;
} Settings;

#define DOUBTFUL ((Text){NULL, NULL})

/* Return the URL itself, or its key as written to `out`, which has room for MAX_KEY_BYTES, or DOUBTFUL. */
INLINE Text key_of(Text url, const Settings *settings, char *out) {
    if (!size_of(url) || size_of(url) > settings->max_bytes) return DOUBTFUL;
    if (settings->is_opaque) return url;
    if (!settings->rules.aggressive && size_of(url) >= SCAN_REACH && is_standard_key(url)) return url;
    char padded[2 * SCAN_REACH];
    Text trimmed = trim(url);
    if (size_of(trimmed) < SCAN_REACH) {
        memset(padded, 0, SCAN_REACH);
        trimmed = (Text){padded + SCAN_REACH, write_text(padded + SCAN_REACH, trimmed)};
    }
    char *end = write_key(out, trimmed, &settings->rules);
    return end ? (Text){out, end} : DOUBTFUL;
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

static Settings settings_of(int profile, PyObject *dropped, PyObject *tracking, size_t max_bytes) {
    Rules rules = {profile == AGGRESSIVE, text_of(dropped), text_of(tracking)};
    return (Settings){rules, profile == NONE, max_bytes};
}

static PyObject *py_keys(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *urls, *dropped, *tracking;
    int profile;
    Py_ssize_t max_bytes;
    if (!PyArg_ParseTuple(arguments, "OiSSn", &urls, &profile, &dropped, &tracking, &max_bytes)) return NULL;
    Settings settings = settings_of(profile, dropped, tracking, max_bytes);

    PyObject *keys = PySequence_List(urls);
    PyObject *doubtful = keys ? PyList_New(0) : NULL;
    bool working = doubtful != NULL;
    for (Py_ssize_t i = 0, count = working ? PyList_Size(keys) : 0; working && i < count; i++) {
        char written[MAX_KEY_BYTES];
        Text url = utf8_of(PyList_GetItem(keys, i)), key = key_of(url, &settings, written);
        /* A URL that is its own key stays in the list, as the same object. */
        if (!key.start) {
            working = append_index(doubtful, i);
        } else if (key.start != url.start && !equals(url, key)) {
            PyObject *text = PyUnicode_FromStringAndSize(key.start, size_of(key));
            working = text && PyList_SetItem(keys, i, text) == 0;
        }
    }
    PyObject *result = working ? PyTuple_Pack(2, keys, doubtful) : NULL;
    Py_XDECREF(keys);
    Py_XDECREF(doubtful);
    return result;
}

typedef struct {
    char *bytes;
    size_t size, room;
} Growing;

INLINE bool make_room(Growing *buffer, size_t wanted) {
    if (buffer->room - buffer->size >= wanted) return true;
    size_t room = buffer->size + buffer->size / 2 + wanted;
    char *bytes = room <= UINT32_MAX ? realloc(buffer->bytes, room) : NULL;
    if (!bytes) return false;
    *buffer = (Growing){bytes, buffer->size, room};
    return true;
}

/* Leave the span of a doubtful URL empty, as no key is. Return false if out of memory. */
static bool write_keys(Strings urls, const Settings *settings, Growing *keys, Span *spans) {
    if (!make_room(keys, urls.total_bytes + MAX_KEY_BYTES)) return false;
    for (size_t i = 0; i < urls.count; i++) {
        Text url = {urls.text + urls.spans[i].start, urls.text + urls.spans[i].end};
        if (!make_room(keys, size_of(url) > MAX_KEY_BYTES ? size_of(url) : MAX_KEY_BYTES)) return false;
        char *out = keys->bytes + keys->size;
        Text key = key_of(url, settings, out);
        if (key.start == url.start) write_text(out, url);
        spans[i] = (Span){keys->size, keys->size + size_of(key)};
        keys->size = spans[i].end;
    }
    return true;
}

static PyObject *indexes_of_empty(const Span *spans, size_t count) {
    PyObject *indexes = PyList_New(0);
    for (size_t i = 0; indexes && i < count; i++) {
        if (spans[i].start == spans[i].end && !append_index(indexes, i)) Py_CLEAR(indexes);
    }
    return indexes;
}

static PyObject *py_keys_within(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *text, *spans, *dropped, *tracking, *result = NULL;
    int profile;
    Py_ssize_t max_bytes;
    Strings urls;
    if (!PyArg_ParseTuple(arguments, "SSiSSn", &text, &spans, &profile, &dropped, &tracking, &max_bytes) ||
        !open_strings(text, spans, &urls)) {
        return NULL;
    }
    Settings settings = settings_of(profile, dropped, tracking, max_bytes);
    Growing keys = {NULL, 0, 0};
    PyObject *key_spans = PyBytes_FromStringAndSize(NULL, urls.count * sizeof(Span));
    if (!key_spans) return NULL;
    Span *found = (Span *)PyBytes_AsString(key_spans);
    PyThreadState *thread = release_gil_for(urls.count);
    bool written = write_keys(urls, &settings, &keys, found);
    regain_gil(thread);
    PyObject *doubtful = written ? indexes_of_empty(found, urls.count) : PyErr_NoMemory();
    if (doubtful) result = Py_BuildValue("y#OO", keys.bytes, (Py_ssize_t)keys.size, key_spans, doubtful);
    free(keys.bytes);
    Py_DECREF(key_spans);
    Py_XDECREF(doubtful);
    return result;
}

static PyMethodDef functions[] = {
    {"keys", py_keys, METH_VARARGS, NULL},
    {"keys_within", py_keys_within, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_plain", .m_methods = functions};

PyMODINIT_FUNC PyInit__plain(void) { return PyModuleDef_Init(&definition); }
