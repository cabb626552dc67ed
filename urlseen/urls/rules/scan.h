/* Skipping, sixteen bytes at a time, the characters that no rule changes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "This shortcut is for little-endian machines. The full parser serves the others."
#endif

#define INLINE static inline __attribute__((always_inline))

/* A scan stays within its end, but reads the SCAN_REACH bytes before it and one before its start. */
enum { WINDOW = 16, SCAN_REACH = WINDOW + 1 };

typedef int8_t Window __attribute__((vector_size(WINDOW)));
typedef uint8_t UnsignedWindow __attribute__((vector_size(WINDOW)));

typedef struct {
    const char *start, *end;
} Text;

INLINE size_t size_of(Text text) { return text.end - text.start; }

INLINE Window window_at(const char *bytes) {
    Window window;
    memcpy(&window, bytes, WINDOW);
    return window;
}

/* Moves the range to the lowest values of a signed byte, where one comparison is enough. */
INLINE Window within(Window bytes, int8_t first, int8_t last) {
    Window moved = (Window)((UnsignedWindow)bytes + (uint8_t)(INT8_MIN - first));
    return (Window)(moved < (int8_t)(INT8_MIN + last - first + 1));
}

INLINE Window equal(Window bytes, int8_t wanted) { return (Window)(bytes == wanted); }

/* One bit for each byte of a comparison's result. */
INLINE unsigned bits_of(Window matches) {
#ifdef __SSE2__
    return _mm_movemask_epi8((__m128i)matches);
#else
    const uint64_t own_bit = 0x8040201008040201u, sum_of_bytes = 0x0101010101010101u;
    uint64_t halves[2];
    memcpy(halves, &matches, WINDOW);
    return (halves[0] & own_bit) * sum_of_bytes >> 56 | (halves[1] & own_bit) * sum_of_bytes >> 56 << 8;
#endif
}

/* Stops at "--" and "0x", which may be part of Punycode or of a hexadecimal address. */
INLINE Window ordinary_in_host(Window bytes, Window before) {
    Window allowed = within(bytes, 'a', 'z') | within(bytes, '0', '9') | within(bytes, '-', '.');
    return allowed & ~((equal(before, '-') & equal(bytes, '-')) | (equal(before, '0') & equal(bytes, 'x')));
}

/* The commonest characters that `standard` keeps in path and query alike. */
INLINE Window ordinary_anywhere(Window bytes) {
    return within(bytes | ('a' - 'A'), 'a', 'z') | within(bytes, '(', ';') | equal(bytes, '_');
}

/* Stops at "/.", which may start a dot segment. */
INLINE Window ordinary_in_path(Window bytes, Window before) {
    return ordinary_anywhere(bytes) & ~(equal(before, '/') & equal(bytes, '.'));
}

INLINE Window ordinary_in_query(Window bytes, Window before) {
    (void)before;
    return ordinary_anywhere(bytes) | equal(bytes, '=') | equal(bytes, '&');
}

typedef Window Ordinary(Window bytes, Window before);

/* A window that would pass the end slides back. */
INLINE const char *window_for(const char *start, size_t offset, const char *end) {
    ptrdiff_t last = end - start - WINDOW;
    return start + ((ptrdiff_t)offset < last ? (ptrdiff_t)offset : last);
}

/* Return the address of the first byte that is not ordinary, or the end. */
INLINE const char *skip(Text text, Ordinary ordinary) {
    /* Two windows a turn: most runs end in the first turn, so the branch is predicted. */
    for (const char *at = text.start;; at += 2 * WINDOW) {
        uint32_t passed = 0;
        for (size_t offset = 0; offset < 2 * WINDOW; offset += WINDOW) {
            const char *window = window_for(at, offset, text.end);
            uint64_t bits = bits_of(ordinary(window_at(window), window_at(window - 1)));
            /* The zeros that follow a window that slid back stop the scan at the end. */
            passed |= bits >> (at - window + offset) << offset;
        }
        if (passed != UINT32_MAX) return at + __builtin_ctz(~passed);
    }
}

/* The last window may reach back before the start, and those bytes must be ordinary too. */
INLINE bool all_ordinary(Text text, Ordinary ordinary) {
    Window all = ~(Window){0};
    for (size_t turn = 0; turn < size_of(text); turn += 4 * WINDOW) {
        for (size_t offset = 0; offset < 4 * WINDOW; offset += WINDOW) {
            const char *window = window_for(text.start, turn + offset, text.end);
            all &= ordinary(window_at(window), window_at(window - 1));
        }
    }
    return bits_of(all) == 0xffff;
}
