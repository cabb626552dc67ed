/* Reading and writing the cells of a layer. The time goes on waiting for memory, so cells are
   prefetched some keys ahead, and no branch depends on a single cell. */
#pragma once

#include "layout.h"

enum { KEYS_AHEAD = 8, SLICE_KEYS = 512 };

typedef struct {
    uint8_t *bytes;
    size_t blocks;
} Layer;

/* A key and its block in one layer. */
typedef struct {
    const Digest *digest;
    uint8_t *block;
} Probe;

INLINE size_t block_bytes(bool counting) { return counting ? BLOCK_CELLS / 2 : BLOCK_CELLS / 8; }

INLINE Probe probe_of(const Digest *digest, Layer layer, bool counting) {
    size_t block = (__uint128_t)digest->selector * layer.blocks >> 64;
    return (Probe){digest, layer.bytes + block * block_bytes(counting)};
}

typedef struct {
    uint8_t *byte;
    uint8_t mask; /* the cell's bits in that byte */
} Cell;

INLINE Cell cell_of(Probe probe, int index, bool counting) {
    static const uint8_t BITS[] = {0x80, 0x40, 0x20, 0x10, 0x08, 0x04, 0x02, 0x01};
    static const uint8_t NIBBLES[] = {0xf0, 0x0f};
    unsigned number = probe.digest->cells[index] & CELL_MASK;
    if (counting) return (Cell){probe.block + number / 2, NIBBLES[number % 2]};
    return (Cell){probe.block + number / 8, BITS[number % 8]};
}

INLINE bool all_set(Probe probe, int from, int to, bool counting) {
    bool all = true;
    for (int i = from; i < to; i++) {
        Cell cell = cell_of(probe, i, counting);
        all &= (*cell.byte & cell.mask) != 0;
    }
    return all;
}

/* Before the turn of probe `turn`, ask for the cells of those that follow. */
INLINE void prefetch(const Probe *probes, size_t count, size_t turn, int from, int to, bool counting) {
    size_t ahead = KEYS_AHEAD * KEY_CELLS / (to - from);
    for (size_t next = turn ? turn + ahead : 0; next <= turn + ahead && next < count; next++) {
        for (int i = from; i < to; i++) __builtin_prefetch(cell_of(probes[next], i, counting).byte);
    }
}

/* List the digests whose flag is set, and return their number. */
INLINE size_t gather(Probe *probes, const Digest *digests, const uint8_t *flags, size_t count, Layer layer,
                     bool counting) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        probes[kept] = probe_of(&digests[i], layer, counting);
        kept += flags[i] != 0;
    }
    return kept;
}

/* Keep the probes whose cells `from` up to `to` are all set, and return their number. */
INLINE size_t narrow(Probe *probes, size_t count, int from, int to, bool counting) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        prefetch(probes, count, i, from, to, counting);
        Probe probe = probes[i];
        probes[kept] = probe;
        kept += all_set(probe, from, to, counting);
    }
    return kept;
}

INLINE size_t slice_size(size_t start, size_t count) {
    return count - start < SLICE_KEYS ? count - start : SLICE_KEYS;
}

/* Clear the flag of each digest that the layer holds. */
INLINE void clear_held(const Digest *digests, uint8_t *new, size_t count, Layer layer, bool counting) {
    Probe probes[SLICE_KEYS];
    for (size_t start = 0; start < count; start += SLICE_KEYS) {
        size_t left = gather(probes, digests + start, new + start, slice_size(start, count), layer, counting);
        /* At most half of the cells are set, so most new keys leave before their other cells are fetched. */
        left = narrow(probes, left, 0, 1, counting);
        left = narrow(probes, left, 1, 3, counting);
        left = narrow(probes, left, 3, KEY_CELLS, counting);
        for (size_t i = 0; i < left; i++) new[probes[i].digest - digests] = 0;
    }
}

INLINE uint8_t one_in(Cell counter) { return counter.mask & 0x11; }
INLINE bool is_stuck(Cell counter) { return (*counter.byte & counter.mask) == counter.mask; }

INLINE void add_key(Probe probe, bool counting) {
    /* Storing an unchanged byte would dirty its page. The first few cells nearly always settle it. */
    if (!counting && all_set(probe, 0, 4, counting) && all_set(probe, 4, KEY_CELLS, counting)) return;
    for (int i = 0; i < KEY_CELLS; i++) {
        Cell cell = cell_of(probe, i, counting);
        if (!counting) {
            *cell.byte |= cell.mask;
        } else if (!is_stuck(cell)) {
            *cell.byte += one_in(cell);
        }
    }
}

INLINE void add_flagged(const Digest *digests, const uint8_t *new, size_t count, Layer layer, bool counting) {
    Probe probes[SLICE_KEYS];
    for (size_t start = 0; start < count; start += SLICE_KEYS) {
        size_t left = gather(probes, digests + start, new + start, slice_size(start, count), layer, counting);
        for (size_t i = 0; i < left; i++) {
            prefetch(probes, left, i, 0, KEY_CELLS, counting);
            add_key(probes[i], counting);
        }
    }
}

static bool remove_key(const Digest *digest, Layer layer) {
    Probe probe = probe_of(digest, layer, true);
    if (!all_set(probe, 0, KEY_CELLS, true)) return false;
    for (int i = 0; i < KEY_CELLS; i++) {
        Cell cell = cell_of(probe, i, true);
        /* A counter that reached its maximum has lost count. A key may also name one cell twice. */
        if (!is_stuck(cell) && (*cell.byte & cell.mask)) *cell.byte -= one_in(cell);
    }
    return true;
}
