/* Python's way into _loops.h. Arrays come in as buffers and go out as bytes, in the machine's byte order. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>

#include "_loops.h"

#define COUNT(view, type) ((size_t)(view).len / sizeof(type))

static PyObject *refuse(void) {
    PyErr_SetString(PyExc_ValueError, "an argument is out of range, or an array is misaligned");
    return NULL;
}

/* Whether a buffer is an array of `size`-byte items that 32-bit positions can count. */
static int is_array(Py_buffer view, size_t size) {
    size_t length = (size_t)view.len;
    return !length || ((uintptr_t)view.buf % size == 0 && length % size == 0 && length / size < INT32_MAX);
}

/* Turn the scratch array of a loop into its result, and free it. */
static PyObject *finish(void *items, size_t size) {
    if (!items) return PyErr_NoMemory();
    PyObject *result = PyBytes_FromStringAndSize(items, (Py_ssize_t)size);
    free(items);
    return result;
}

static PyObject *shingle_hashes(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer units;
    Py_ssize_t size;
    int by_character;
    if (!PyArg_ParseTuple(args, "y*np", &units, &size, &by_character)) return NULL;
    PyObject *result;
    if (is_array(units, 4) && size > 0) {
        size_t count = COUNT(units, uint32_t), found = 0;
        uint64_t *tokens = malloc((count + 1) * sizeof *tokens);
        uint32_t *shingles = tokens ? malloc((count + 1) * sizeof *shingles) : NULL;
        Py_BEGIN_ALLOW_THREADS
        if (shingles) {
            count = hash_tokens(units.buf, count, by_character, tokens);
            found = hash_shingles(tokens + 1, count, (size_t)size, shingles);
        }
        Py_END_ALLOW_THREADS
        free(tokens);
        result = finish(shingles, found * sizeof *shingles);
    } else {
        result = refuse();
    }
    PyBuffer_Release(&units);
    return result;
}

static PyObject *figure_hashes(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer units;
    if (!PyArg_ParseTuple(args, "y*", &units)) return NULL;
    PyObject *result;
    if (is_array(units, 4)) {
        size_t count = COUNT(units, uint32_t), found = 0;
        uint32_t *figures = malloc((count + 1) * sizeof *figures);
        Py_BEGIN_ALLOW_THREADS
        if (figures) found = hash_figures(units.buf, count, figures);
        Py_END_ALLOW_THREADS
        result = finish(figures, found * sizeof *figures);
    } else {
        result = refuse();
    }
    PyBuffer_Release(&units);
    return result;
}

static PyObject *band_keys(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer shingles;
    Py_ssize_t bands, rows;
    if (!PyArg_ParseTuple(args, "y*nn", &shingles, &bands, &rows)) return NULL;
    PyObject *result;
    if (is_array(shingles, 4) && bands > 0 && rows > 0 && bands <= MAX_HASHES / rows) {
        uint64_t keys[MAX_HASHES + 1];
        Py_BEGIN_ALLOW_THREADS
        hash_bands(shingles.buf, COUNT(shingles, uint32_t), (size_t)bands, (size_t)rows, keys);
        Py_END_ALLOW_THREADS
        result = PyBytes_FromStringAndSize((const char *)keys, (bands + 1) * (Py_ssize_t)sizeof *keys);
    } else {
        result = refuse();
    }
    PyBuffer_Release(&shingles);
    return result;
}

static PyObject *overlap(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer a, b;
    if (!PyArg_ParseTuple(args, "y*y*", &a, &b)) return NULL;
    PyObject *result;
    if (is_array(a, 4) && is_array(b, 4)) {
        size_t shared, numeric;
        Py_BEGIN_ALLOW_THREADS
        shared = count_shared(a.buf, COUNT(a, uint32_t), b.buf, COUNT(b, uint32_t), &numeric);
        Py_END_ALLOW_THREADS
        result = Py_BuildValue("nn", (Py_ssize_t)shared, (Py_ssize_t)numeric);
    } else {
        result = refuse();
    }
    PyBuffer_Release(&a);
    PyBuffer_Release(&b);
    return result;
}

static PyObject *gram_hashes(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer letters;
    Py_ssize_t k;
    if (!PyArg_ParseTuple(args, "y*n", &letters, &k)) return NULL;
    PyObject *result;
    if (is_array(letters, 4) && k > 0) {
        size_t count = COUNT(letters, uint32_t), found = 0;
        uint64_t *hashes = malloc((count + 1) * sizeof *hashes);
        Py_BEGIN_ALLOW_THREADS
        if (hashes) found = hash_grams(letters.buf, count, (size_t)k, hashes);
        Py_END_ALLOW_THREADS
        result = finish(hashes, found * sizeof *hashes);
    } else {
        result = refuse();
    }
    PyBuffer_Release(&letters);
    return result;
}

static PyObject *winnow(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer hashes;
    Py_ssize_t window;
    if (!PyArg_ParseTuple(args, "y*n", &hashes, &window)) return NULL;
    PyObject *result;
    if (is_array(hashes, 8) && window > 0) {
        size_t count = COUNT(hashes, uint64_t), found = 0;
        uint32_t *positions = malloc((count + 1) * sizeof *positions);
        Py_BEGIN_ALLOW_THREADS
        if (positions) found = select_minima(hashes.buf, count, (size_t)window, positions);
        Py_END_ALLOW_THREADS
        result = finish(positions, found * sizeof *positions);
    } else {
        result = refuse();
    }
    PyBuffer_Release(&hashes);
    return result;
}

static int are_within(Pair pair, Py_buffer seeds, Py_buffer occurrences) {
    const Seed *seed = seeds.buf;
    const uint32_t *occurrence = occurrences.buf;
    for (size_t i = 0; i < COUNT(seeds, Seed); i++)
        if (seed[i].position > pair.text_count || seed[i].end > COUNT(occurrences, uint32_t)) return 0;
    for (size_t i = 0; i < COUNT(occurrences, uint32_t); i++)
        if (occurrence[i] > pair.source_count) return 0;
    return 1;
}

static PyObject *shared_runs(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer text, source, seeds, occurrences;
    int k, window;
    if (!PyArg_ParseTuple(args, "y*y*y*y*ii", &text, &source, &seeds, &occurrences, &k, &window)) return NULL;
    Pair pair = {text.buf, source.buf, COUNT(text, uint32_t), COUNT(source, uint32_t)};
    PyObject *result;
    if (is_array(text, 4) && is_array(source, 4) && is_array(seeds, 4) && is_array(occurrences, 4) &&
        k > 0 && window > 0 && are_within(pair, seeds, occurrences)) {
        size_t count = COUNT(seeds, Seed), found = 0;
        Run *runs = malloc((2 * count + 1) * sizeof *runs);
        Py_BEGIN_ALLOW_THREADS
        if (runs && count)
            found = find_runs(pair, seeds.buf, count, occurrences.buf, (size_t)k, (size_t)window, runs);
        Py_END_ALLOW_THREADS
        result = finish(runs, found * sizeof *runs);
    } else {
        result = refuse();
    }
    PyBuffer_Release(&text);
    PyBuffer_Release(&source);
    PyBuffer_Release(&seeds);
    PyBuffer_Release(&occurrences);
    return result;
}

static PyMethodDef methods[] = {
    {"shingle_hashes", shingle_hashes, METH_VARARGS, NULL},
    {"figure_hashes", figure_hashes, METH_VARARGS, NULL},
    {"band_keys", band_keys, METH_VARARGS, NULL},
    {"overlap", overlap, METH_VARARGS, NULL},
    {"gram_hashes", gram_hashes, METH_VARARGS, NULL},
    {"winnow", winnow, METH_VARARGS, NULL},
    {"shared_runs", shared_runs, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) {
    choose_hash_functions();
    return PyModuleDef_Init(&definition);
}
