/* One spelling for each character: the parser's escaping and escapes.py together. */
#pragma once

#include "scan.h"

/* The most that one byte can grow: into an escape. */
enum { GROWTH = 3 };

typedef enum { PATH, QUERY, FRAGMENT } Part;

enum {
    ESCAPED_IN_PATH = 1 << PATH,
    ESCAPED_IN_QUERY = 1 << QUERY,
    ESCAPED_IN_FRAGMENT = 1 << FRAGMENT,
    UNRESERVED = 1 << 3,
    AGGRESSIVE_PATH_DECODES = 1 << 4,
    AGGRESSIVE_QUERY_DECODES = 1 << 5,

    UNWISE = ESCAPED_IN_PATH | ESCAPED_IN_QUERY,
    ESCAPED = UNWISE | ESCAPED_IN_FRAGMENT,
    AGGRESSIVE_DECODES = AGGRESSIVE_PATH_DECODES | AGGRESSIVE_QUERY_DECODES,
};

static const uint8_t TRAITS[256] = {
    ['a' ... 'z'] = UNRESERVED, ['A' ... 'Z'] = UNRESERVED, ['0' ... '9'] = UNRESERVED,
    ['-'] = UNRESERVED, ['.'] = UNRESERVED, ['_'] = UNRESERVED, ['~'] = UNRESERVED,
    [' '] = ESCAPED, ['"'] = ESCAPED, ['<'] = ESCAPED, ['>'] = ESCAPED, ['`'] = ESCAPED,
    [0x7f ... 0xff] = ESCAPED,
    ['[' ... '^'] = UNWISE, ['{' ... '}'] = UNWISE,
    ['\''] = ESCAPED_IN_QUERY | AGGRESSIVE_PATH_DECODES,
    ['!'] = AGGRESSIVE_DECODES, ['$'] = AGGRESSIVE_DECODES, ['(' ... '*'] = AGGRESSIVE_DECODES,
    [','] = AGGRESSIVE_DECODES, [':'] = AGGRESSIVE_DECODES, ['@'] = AGGRESSIVE_DECODES,
    ['/'] = AGGRESSIVE_QUERY_DECODES, ['?'] = AGGRESSIVE_QUERY_DECODES,
};

INLINE bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
INLINE bool is_lower(char byte) { return byte >= 'a' && byte <= 'z'; }
INLINE bool is_control(uint8_t byte) { return byte < ' '; }
INLINE char lower(char byte) { return byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte; }

INLINE int hex_value(char digit) {
    if (is_digit(digit)) return digit - '0';
    return lower(digit) >= 'a' && lower(digit) <= 'f' ? lower(digit) - 'a' + 10 : -1;
}

/* Return the byte that the escape at the start of the text stands for, or -1 if its "%" is a stray. */
INLINE int escaped_byte(Text text) {
    if (size_of(text) < 3) return -1;
    int high = hex_value(text.start[1]), low = hex_value(text.start[2]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

/* Every function that writes takes the place to write at, and returns the end of what it wrote. */
INLINE char *write_text(char *out, Text text) {
    memcpy(out, text.start, size_of(text));
    return out + size_of(text);
}

INLINE char *write_byte(char *out, uint8_t byte, bool as_escape) {
    if (as_escape) {
        *out++ = '%';
        *out++ = "0123456789ABCDEF"[byte / 16];
        byte = "0123456789ABCDEF"[byte % 16];
    }
    *out++ = byte;
    return out;
}

/* Write the path or the query at the start of `rest`, and move past it. The escapes of characters with
   a trait in `decoded` are decoded. Return NULL for what only the parser should judge. */
INLINE char *write_part(char *out, Text *rest, Part part, int decoded) {
    for (;;) {
        const char *stop = part == PATH ? skip(*rest, ordinary_in_path) : skip(*rest, ordinary_in_query);
        out = write_text(out, (Text){rest->start, stop});
        rest->start = stop;
        if (rest->start == rest->end) return out;

        int byte = (uint8_t)*rest->start;
        if (byte == '#' || (byte == '?' && part == PATH)) return out;
        if (is_control(byte)) return NULL;
        if (byte == '\\' && part == PATH) {
            if (size_of(*rest) > 1 && rest->start[1] == '.') return NULL;
            byte = '/';
        }
        bool as_escape = TRAITS[byte] & 1 << part;
        if (byte == '%') {
            if ((byte = escaped_byte(*rest)) < 0) return NULL;
            as_escape = !(TRAITS[byte] & decoded);
            rest->start += 2;
        }
        rest->start++;
        if (byte == '.' && part == PATH && out[-1] == '/') return NULL;
        out = write_byte(out, byte, as_escape);
    }
}
