/* The kernel's face to Python. twin.py has the same functions, and says what each one does. */
#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "for_redis.h"
#include "gil.h"
#include "md5_sha1.h"
#include "murmur3.h"
#include "probe.h"
#include "repeats.h"
#include "spans.h"

typedef struct {
    VectorPath path;
    uint64_t salt;
} State;

static bool refuse(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return false;
}

static bool read_key(PyObject *object, Key *key) {
    Py_ssize_t size = 0;
    char *bytes = NULL;
    if (PyUnicode_CheckExact(object) || PyUnicode_Check(object)) {
        bytes = (char *)PyUnicode_AsUTF8AndSize(object, &size);
    } else if (PyBytes_AsStringAndSize(object, &bytes, &size) < 0) {
        return false;
    }
    *key = (Key){(const uint8_t *)bytes, size};
    return bytes != NULL;
}

static bool count_digests(const Py_buffer *digests, size_t *count) {
    *count = digests->len / sizeof(Digest);
    if (digests->len % sizeof(Digest)) return refuse("digests must be 32 bytes each");
    return *count < UINT32_MAX || refuse("too many digests");
}

static bool count_buckets(const Py_buffer *table, size_t *buckets) {
    *buckets = table->len / BUCKET_BYTES;
    return *buckets > 0 || refuse("a cache must have a bucket");
}

static Layer layer_in(const Py_buffer *buffer, bool counting) {
    return (Layer){buffer->buf, buffer->len / block_bytes(counting)};
}

static bool check_layer(const Py_buffer *buffer, bool counting) {
    bool whole = buffer->len > 0 && buffer->len % block_bytes(counting) == 0;
    return whole || refuse("a layer must be one or more whole blocks");
}

static PyObject *digest_keys(PyObject *module, const char *scheme, const Key *keys, size_t count) {
    bool murmur = strcmp(scheme, "murmur3") == 0;
    if (!murmur && strcmp(scheme, "md5-sha1") != 0) {
        return PyErr_Format(PyExc_ValueError, "unknown hash scheme");
    }
    PyObject *result = PyBytes_FromStringAndSize(NULL, count * sizeof(Digest));
    if (!result) return NULL;
    Digest *digests = (Digest *)PyBytes_AsString(result);
    VectorPath path = ((State *)PyModule_GetState(module))->path;
    PyThreadState *thread = release_gil_for(count);
    if (murmur) {
        digest_murmur3(keys, count, digests);
    } else {
        digest_md5_sha1(path, keys, count, digests);
    }
    regain_gil(thread);
    return result;
}

static PyObject *py_digest(PyObject *module, PyObject *arguments) {
    const char *scheme;
    PyObject *sequence;
    if (!PyArg_ParseTuple(arguments, "sO", &scheme, &sequence)) return NULL;
    /* The tuple keeps the keys alive if another thread empties the list while the GIL is released. */
    PyObject *tuple = PySequence_Tuple(sequence);
    if (!tuple) return NULL;
    size_t count = PyTuple_Size(tuple), read = 0;
    Key *keys = PyMem_New(Key, count);
    while (keys && read < count && read_key(PyTuple_GetItem(tuple, read), &keys[read])) read++;
    PyObject *result = keys ? NULL : PyErr_NoMemory();
    if (keys && read == count) result = digest_keys(module, scheme, keys, count);
    PyMem_Free(keys);
    Py_DECREF(tuple);
    return result;
}

static PyObject *py_digest_within(PyObject *module, PyObject *arguments) {
    const char *scheme;
    PyObject *text, *spans;
    Strings given;
    if (!PyArg_ParseTuple(arguments, "sSS", &scheme, &text, &spans)) return NULL;
    if (!open_strings(text, spans, &given)) return NULL;
    Key *keys = PyMem_New(Key, given.count);
    if (!keys) return PyErr_NoMemory();
    for (size_t i = 0; i < given.count; i++) {
        Span span = given.spans[i];
        keys[i] = (Key){(const uint8_t *)given.text + span.start, span.end - span.start};
    }
    PyObject *result = digest_keys(module, scheme, keys, given.count);
    PyMem_Free(keys);
    return result;
}

typedef struct {
    Py_buffer *buffers;
    Py_ssize_t count;
} Layers;

/* Whatever this returns, `close_layers` must follow. */
static bool open_layers(PyObject *sequence, bool counting, Layers *layers) {
    Py_ssize_t wanted = PySequence_Size(sequence);
    if (wanted < 0) return false;
    layers->buffers = PyMem_New(Py_buffer, wanted);
    if (!layers->buffers) {
        PyErr_NoMemory();
        return false;
    }
    while (layers->count < wanted) {
        PyObject *layer = PySequence_GetItem(sequence, layers->count);
        bool opened = layer && PyObject_GetBuffer(layer, &layers->buffers[layers->count], PyBUF_SIMPLE) == 0;
        Py_XDECREF(layer);
        if (!opened || !check_layer(&layers->buffers[layers->count++], counting)) return false;
    }
    return true;
}

static void close_layers(Layers layers) {
    for (Py_ssize_t i = 0; i < layers.count; i++) PyBuffer_Release(&layers.buffers[i]);
    PyMem_Free(layers.buffers);
}

static void flag_new(const Digest *digests, uint8_t *new, size_t count, Layers layers, bool counting) {
    memset(new, 1, count);
    for (Py_ssize_t i = 0; i < layers.count; i++) {
        /* Two calls, so that each kind of cell gets its own compiled loop. */
        if (counting) {
            clear_held(digests, new, count, layer_in(&layers.buffers[i], true), true);
        } else {
            clear_held(digests, new, count, layer_in(&layers.buffers[i], false), false);
        }
    }
}

static PyObject *py_find_new(PyObject *module, PyObject *arguments) {
    Py_buffer digests;
    PyObject *sequence, *result = NULL;
    int counting, first_only;
    if (!PyArg_ParseTuple(arguments, "y*Opp", &digests, &sequence, &counting, &first_only)) return NULL;
    Layers layers = {NULL, 0};
    size_t count;
    if (count_digests(&digests, &count) && open_layers(sequence, counting, &layers)) {
        result = PyBytes_FromStringAndSize(NULL, count);
    }
    if (result) {
        uint8_t *new = (uint8_t *)PyBytes_AsString(result);
        uint64_t salt = ((State *)PyModule_GetState(module))->salt;
        PyThreadState *thread = release_gil_for(count);
        flag_new(digests.buf, new, count, layers, counting);
        bool done = !first_only || clear_repeats(digests.buf, new, count, salt);
        regain_gil(thread);
        if (!done) {
            Py_DECREF(result);
            result = PyErr_NoMemory();
        }
    }
    close_layers(layers);
    PyBuffer_Release(&digests);
    return result;
}

static PyObject *py_insert(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer digests, new, layer;
    int counting;
    if (!PyArg_ParseTuple(arguments, "y*y*w*p", &digests, &new, &layer, &counting)) return NULL;
    size_t count;
    bool valid = count_digests(&digests, &count) && check_layer(&layer, counting) &&
                 ((size_t)new.len == count || refuse("there must be one flag for each digest"));
    if (valid) {
        PyThreadState *thread = release_gil_for(count);
        if (counting) {
            add_flagged(digests.buf, new.buf, count, layer_in(&layer, true), true);
        } else {
            add_flagged(digests.buf, new.buf, count, layer_in(&layer, false), false);
        }
        regain_gil(thread);
    }
    PyBuffer_Release(&layer);
    PyBuffer_Release(&new);
    PyBuffer_Release(&digests);
    return valid ? Py_NewRef(Py_None) : NULL;
}

static PyObject *py_remove(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer digests, layer;
    if (!PyArg_ParseTuple(arguments, "y*w*", &digests, &layer)) return NULL;
    size_t count;
    bool valid = count_digests(&digests, &count) && check_layer(&layer, true);
    PyObject *result = valid ? PyBytes_FromStringAndSize(NULL, count) : NULL;
    if (result) {
        char *removed = PyBytes_AsString(result);
        PyThreadState *thread = release_gil_for(count);
        for (size_t i = 0; i < count; i++) {
            removed[i] = remove_key((const Digest *)digests.buf + i, layer_in(&layer, true));
        }
        regain_gil(thread);
    }
    PyBuffer_Release(&layer);
    PyBuffer_Release(&digests);
    return result;
}

/* The GIL is kept here and in `py_cache`, so that no thread sees half of another's write. */
static PyObject *py_cached(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer digests, table;
    if (!PyArg_ParseTuple(arguments, "y*y*", &digests, &table)) return NULL;
    size_t count, buckets;
    bool valid = count_digests(&digests, &count) && count_buckets(&table, &buckets);
    PyObject *result = valid ? PyBytes_FromStringAndSize(NULL, count) : NULL;
    if (result) {
        char *cached = PyBytes_AsString(result);
        const Digest *all = digests.buf;
        for (size_t i = 0; i < count; i++) cached[i] = is_in_bucket(all + i, bucket_of(all + i, table.buf, buckets));
    }
    PyBuffer_Release(&table);
    PyBuffer_Release(&digests);
    return result;
}

static PyObject *py_cache(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer digests, table;
    if (!PyArg_ParseTuple(arguments, "y*w*", &digests, &table)) return NULL;
    size_t count, buckets;
    bool valid = count_digests(&digests, &count) && count_buckets(&table, &buckets);
    const Digest *all = digests.buf;
    for (size_t i = 0; valid && i < count; i++) put_in_bucket(all + i, bucket_of(all + i, table.buf, buckets));
    PyBuffer_Release(&table);
    PyBuffer_Release(&digests);
    return valid ? Py_NewRef(Py_None) : NULL;
}

static PyObject *py_spell_cells(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Py_buffer digests;
    unsigned long long blocks, cell_bits, origin;
    int first, stop;
    const char *before, *after;
    Py_ssize_t before_size, after_size;
    if (!PyArg_ParseTuple(arguments, "y*KKK(ii)y#y#", &digests, &blocks, &cell_bits, &origin, &first, &stop,
                          &before, &before_size, &after, &after_size)) {
        return NULL;
    }
    size_t count;
    bool valid = count_digests(&digests, &count) &&
                 ((0 <= first && first <= stop && stop <= KEY_CELLS) || refuse("a key has ten cells"));
    char *text = valid ? PyMem_Calloc(count * (stop - first), before_size + LONGEST_OFFSET_BYTES + after_size) : NULL;
    char *out = text;
    for (size_t i = 0; text && i < count; i++) {
        const Digest *digest = (const Digest *)digests.buf + i;
        uint64_t block = (__uint128_t)digest->selector * blocks >> 64;
        for (int n = first; n < stop; n++) {
            uint64_t offset = origin + (block * BLOCK_CELLS + (digest->cells[n] & CELL_MASK)) * cell_bits;
            out = append(append_offset(append(out, before, before_size), offset), after, after_size);
        }
    }
    PyObject *result = text ? PyBytes_FromStringAndSize(text, out - text) : valid ? PyErr_NoMemory() : NULL;
    PyMem_Free(text);
    PyBuffer_Release(&digests);
    return result;
}

static int set_up(PyObject *module) {
    State *state = PyModule_GetState(module);
    state->path = choose_path(getenv("URLSEEN_VECTORS"));
    /* Python keys the hash of a string with a secret of this process. */
    PyObject *name = PyModule_GetNameObject(module);
    if (!name) return -1;
    state->salt = (uint64_t)PyObject_Hash(name) | 1;
    Py_DECREF(name);
    if (PyModule_AddStringConstant(module, "NAME", "c") < 0) return -1;
    return PyModule_AddStringConstant(module, "VECTORS", state->path.name);
}

static PyMethodDef functions[] = {
    {"digest", py_digest, METH_VARARGS, NULL},
    {"digest_within", py_digest_within, METH_VARARGS, NULL},
    {"find_new", py_find_new, METH_VARARGS, NULL},
    {"insert", py_insert, METH_VARARGS, NULL},
    {"remove", py_remove, METH_VARARGS, NULL},
    {"cached", py_cached, METH_VARARGS, NULL},
    {"cache", py_cache, METH_VARARGS, NULL},
    {"spell_cells", py_spell_cells, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, set_up}, {0, NULL}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "_kernel",
    .m_size = sizeof(State),
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&definition); }
