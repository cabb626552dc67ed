/* A key, its digest and a block. layout.py states the same for Python. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The C kernel is for little-endian machines. Its twin in Python serves the others."
#endif

#define INLINE static inline __attribute__((always_inline))

enum { KEY_CELLS = 10, BLOCK_CELLS = 32768, CELL_MASK = BLOCK_CELLS - 1 };

typedef struct {
    const uint8_t *bytes;
    size_t size;
} Key;

/* Packed, because a caller's buffer may start at any address. */
typedef struct __attribute__((packed, may_alias)) {
    uint64_t selector;
    uint16_t cells[KEY_CELLS];
    uint32_t padding;
} Digest;

_Static_assert(sizeof(Digest) == 32, "digests are 32 bytes");
