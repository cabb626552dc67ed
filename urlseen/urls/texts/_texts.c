/* From bytes to spans and back, with no object for each string. twin.py says what each function does. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include "../../../bloom/urlseen_bloom/gil.h"
#include "../../../bloom/urlseen_bloom/spans.h"
#include "reading.h"

enum { FIRST_SPANS = 1024, BYTES_A_KEY = 128 };

typedef struct {
    Span *spans;
    size_t count, room;
    bool lacks_memory;
} Found;

INLINE bool note(Found *found, size_t start, size_t end) {
    if (found->count == found->room) {
        size_t room = found->room ? 4 * found->room : FIRST_SPANS;
        Span *spans = realloc(found->spans, room * sizeof(Span));
        if ((found->lacks_memory = !spans)) return false;
        found->spans = spans;
        found->room = room;
    }
    found->spans[found->count++] = (Span){start, end};
    return true;
}

static PyObject *bytes_of(Found found) {
    return PyBytes_FromStringAndSize((char *)found.spans, found.count * sizeof(Span));
}

static PyObject *none_unless_failed(Found found) { return found.lacks_memory ? PyErr_NoMemory() : Py_NewRef(Py_None); }

/* Return the end of the array whose items start at `at`. Strings with escapes are rewritten in `*copy`. */
static const char *read_array(Text raw, const char *at, size_t max_items, Found *found, char **copy) {
    while (found->count < max_items) {
        at = skip_space((Text){at, raw.end});
        if (at == raw.end || *at++ != '"') return NULL;
        bool has_escape = false;
        const char *quote = end_of_string((Text){at, raw.end}, &has_escape);
        if (!quote) return NULL;
        size_t start = at - raw.start, end = quote - raw.start;
        if (has_escape) {
            if (!*copy) {
                if ((found->lacks_memory = !(*copy = malloc(size_of(raw))))) return NULL;
                write_text(*copy, raw);
            }
            char *written = write_unescaped(*copy + start, (Text){at, quote});
            if (!written) return NULL;
            end = written - *copy;
        }
        at = skip_space((Text){quote + 1, raw.end});
        if (!note(found, start, end) || at == raw.end) return NULL;
        if (*at == ']') return at + 1;
        if (*at++ != ',') return NULL;
    }
    return NULL;
}

static PyObject *py_read_json(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *raw, *result;
    char *copy = NULL;
    Py_ssize_t start, max_items;
    if (!PyArg_ParseTuple(arguments, "Snn", &raw, &start, &max_items)) return NULL;
    const char *bytes = PyBytes_AsString(raw);
    Py_ssize_t size = PyBytes_Size(raw);
    if (start < 0 || start >= size || size > UINT32_MAX || bytes[start] != '[') return Py_NewRef(Py_None);
    Found found = {NULL, 0, 0, false};
    PyThreadState *thread = release_gil_for(size / BYTES_A_KEY);
    const char *end = read_array((Text){bytes, bytes + size}, bytes + start + 1, max_items, &found, &copy);
    regain_gil(thread);
    if (end) {
        PyObject *text = copy ? PyBytes_FromStringAndSize(copy, size) : Py_NewRef(raw);
        result = Py_BuildValue("NNn", text, bytes_of(found), (Py_ssize_t)(end - bytes));
    } else {
        result = none_unless_failed(found);
    }
    free(copy);
    free(found.spans);
    return result;
}

static PyObject *py_split_lines(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *text;
    if (!PyArg_ParseTuple(arguments, "S", &text)) return NULL;
    const char *bytes = PyBytes_AsString(text);
    size_t size = PyBytes_Size(text), start = 0;
    Found found = {NULL, 0, 0, false};
    while (start <= size && size <= UINT32_MAX) {
        const char *end = end_of_line((Text){bytes + start, bytes + size});
        if (!end || !note(&found, start, end - bytes)) break;
        start = end - bytes + 1;
    }
    PyObject *result = start > size ? bytes_of(found) : none_unless_failed(found);
    free(found.spans);
    return result;
}

static PyObject *py_join_lines(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *text, *spans, *flag_bytes;
    Strings lines;
    if (!PyArg_ParseTuple(arguments, "SSS", &text, &spans, &flag_bytes)) return NULL;
    if (!open_strings(text, spans, &lines)) return NULL;
    if ((size_t)PyBytes_Size(flag_bytes) != lines.count) {
        return PyErr_Format(PyExc_ValueError, "there must be one flag for each span");
    }
    const char *flags = PyBytes_AsString(flag_bytes);
    size_t size = 0;
    for (size_t i = 0; i < lines.count; i++) {
        size += flags[i] ? (size_t)lines.spans[i].end - lines.spans[i].start + 1 : 0;
    }
    PyObject *result = PyBytes_FromStringAndSize(NULL, size);
    if (!result) return NULL;
    char *out = PyBytes_AsString(result);
    for (size_t i = 0; i < lines.count; i++) {
        if (!flags[i]) continue;
        out = write_text(out, (Text){lines.text + lines.spans[i].start, lines.text + lines.spans[i].end});
        *out++ = '\n';
    }
    return result;
}

static PyObject *py_write_json(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const char WORDS[3][8] = {",false", ",true", ",null"};
    const char *flags;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "y#", &flags, &count)) return NULL;
    if (!count) return PyBytes_FromString("[]");
    char *json = PyMem_Calloc(count, sizeof *WORDS), *out = json;
    if (!json) return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        int word = (flags[i] != 0) + (flags[i] == 2);
        memcpy(out, WORDS[word], sizeof *WORDS);
        out += strlen(",false") - (word != 0);
    }
    *json = '[';
    *out++ = ']';
    PyObject *result = PyBytes_FromStringAndSize(json, out - json);
    PyMem_Free(json);
    return result;
}

static PyMethodDef functions[] = {
    {"read_json", py_read_json, METH_VARARGS, NULL},
    {"split_lines", py_split_lines, METH_VARARGS, NULL},
    {"join_lines", py_join_lines, METH_VARARGS, NULL},
    {"write_json", py_write_json, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_texts", .m_methods = functions};

PyMODINIT_FUNC PyInit__texts(void) { return PyModuleDef_Init(&definition); }
