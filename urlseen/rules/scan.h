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

/* A scan reads nothing at or after its end, but may read this many bytes before it, and one before its start. */
enum { WINDOW = 16, SCAN_REACH = WINDOW + 1 };

typedef int8_t Window __attribute__((vector_size(WINDOW)));

typedef struct {
    const char *start, *end;
} Text;

INLINE size_t size_of(Text text) { return text.end - text.start; }

INLINE Window window_at(const char *bytes) {
    Window window;
    memcpy(&window, bytes, WINDOW);
    return window;
}

/* Bytes beyond ASCII are negative, so they are in no range. */
INLINE Window within(Window bytes, int8_t first, int8_t last) {
    return (Window)((bytes >= first) & (bytes <= last));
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

/* What `standard` keeps in path and query alike. Stops at "/.", which may start a dot segment. */
INLINE Window ordinary_after_host(Window bytes, Window before) {
    Window allowed = within(bytes, 'a', 'z') | within(bytes, '@', 'Z') | within(bytes, '(', ';') |
                     equal(bytes, '_') | equal(bytes, '=') | equal(bytes, '&');
    return allowed & ~(equal(before, '/') & equal(bytes, '.'));
}

/* Return the address of the first byte that is not ordinary, or the end. */
INLINE const char *skip(Text text, Window ordinary(Window bytes, Window before)) {
    for (const char *at = text.start;; at += WINDOW) {
        /* The last window slides back to stay inside the text. The zeros shifted in stop the scan. */
        const char *window = text.end - at < WINDOW ? text.end - WINDOW : at;
        unsigned passed = bits_of(ordinary(window_at(window), window_at(window - 1))) >> (at - window);
        if (passed != 0xffff) return at + __builtin_ctz(~passed);
    }
}
