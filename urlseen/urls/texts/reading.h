/* Finding the strings of a JSON array, and the lines of a list. These functions return NULL for anything
   but valid JSON (RFC 8259) in valid UTF-8, and leave it to the caller's usual parser. */
#pragma once

#include "../rules/spelling.h"

typedef Window Stops(Window bytes);

/* Bytes beyond ASCII are negative here. */
INLINE Window stops_in_string(Window bytes) {
    return (Window)(bytes < ' ') | equal(bytes, '"') | equal(bytes, '\\');
}

INLINE Window stops_in_line(Window bytes) { return (Window)(bytes < 0) | equal(bytes, '\n'); }

/* Return the address of the first byte that stops a scan, or the end. */
INLINE const char *next_stop(Text text, Stops stops) {
    /* Four windows a turn: most URLs end in the first turn or the second. */
    for (; size_of(text) >= 4 * WINDOW; text.start += 4 * WINDOW) {
        uint64_t found = 0;
        for (size_t offset = 0; offset < 4 * WINDOW; offset += WINDOW) {
            found |= (uint64_t)bits_of(stops(window_at(text.start + offset))) << offset;
        }
        if (found) return text.start + __builtin_ctzll(found);
    }
    while (size_of(text) && !stops((Window){*text.start})[0]) text.start++;
    return text.start;
}

INLINE bool is_surrogate(uint32_t code) { return code >= 0xd800 && code <= 0xdfff; }

/* Move past a character of two to four bytes (RFC 3629, section 3). */
static const char *skip_wide_character(Text text) {
    static const uint32_t LEAST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint8_t first = *text.start;
    size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first > 0xf7 || size_of(text) < size) return NULL;
    uint32_t code = first & 0x7f >> size;
    for (size_t i = 1; i < size; i++) {
        if ((text.start[i] & 0xc0) != 0x80) return NULL;
        code = code << 6 | (text.start[i] & 0x3f);
    }
    return code < LEAST[size] || code > 0x10ffff || is_surrogate(code) ? NULL : text.start + size;
}

/* Return the address of the next line feed, or the end. */
INLINE const char *end_of_line(Text text) {
    while ((text.start = next_stop(text, stops_in_line)) < text.end && *text.start != '\n') {
        if (!(text.start = skip_wide_character(text))) return NULL;
    }
    return text.start;
}

/* Return the address of the quote that closes a string. Its escapes are noted, but not yet checked. */
INLINE const char *end_of_string(Text text, bool *has_escape) {
    while ((text.start = next_stop(text, stops_in_string)) < text.end) {
        if (*text.start == '"') return text.start;
        if (*text.start == '\\' && size_of(text) >= 2) {
            *has_escape = true;
            text.start += 2;
        } else if (!(text.start = skip_wide_character(text))) {
            return NULL;
        }
    }
    return NULL;
}

INLINE const char *skip_space(Text text) {
    while (size_of(text) && (uint8_t)*text.start <= ' ' && memchr(" \n\r\t", *text.start, 4)) text.start++;
    return text.start;
}

/* Move past "\uXXXX", and return its number, or -1. */
static int32_t take_code_unit(Text *rest) {
    if (size_of(*rest) < 6 || memcmp(rest->start, "\\u", 2) != 0) return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int digit = hex_value(rest->start[i]);
        if (digit < 0) return -1;
        unit = unit * 16 + digit;
    }
    rest->start += 6;
    return unit;
}

static char *write_character(char *out, uint32_t code) {
    static const uint8_t MARKS[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = MARKS[more] | code >> 6 * more;
    while (more--) *out++ = 0x80 | (code >> 6 * more & 0x3f);
    return out;
}

/* Write a string that `end_of_string` has passed, without its escapes. It cannot grow. */
static char *write_unescaped(char *out, Text rest) {
    static const char MEANINGS[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    while (size_of(rest)) {
        if (*rest.start != '\\') {
            *out++ = *rest.start++;
        } else if (MEANINGS[(uint8_t)rest.start[1]]) {
            *out++ = MEANINGS[(uint8_t)rest.start[1]];
            rest.start += 2;
        } else {
            int32_t code = take_code_unit(&rest);
            if (code < 0) return NULL;
            if (is_surrogate(code)) {
                int32_t low = take_code_unit(&rest);
                if (code >= 0xdc00 || low < 0xdc00 || low > 0xdfff) return NULL;
                code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            }
            out = write_character(out, code);
        }
    }
    return out;
}
