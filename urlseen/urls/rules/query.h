/* Dropping and sorting the pieces of a query. */
#pragma once

#include "spelling.h"

/* Few enough for an insertion sort. The parser's path takes longer queries. */
enum { MAX_PIECES = 128 };

typedef struct {
    Text whole, name;
} Piece;

typedef struct {
    Piece pieces[MAX_PIECES];
    size_t count;
} Query;

static bool split_query(Query *query, Text text) {
    for (query->count = 0; query->count < MAX_PIECES;) {
        const char *ampersand = memchr(text.start, '&', size_of(text));
        Text whole = {text.start, ampersand ? ampersand : text.end};
        const char *equals = memchr(whole.start, '=', size_of(whole));
        query->pieces[query->count++] = (Piece){whole, {whole.start, equals ? equals : whole.end}};
        if (!ampersand) return true;
        text.start = ampersand + 1;
    }
    return false;
}

/* `patterns` are in lower case, and each ends with a zero byte; see DroppedParams.packed. */
static bool is_listed(Text name, Text patterns) {
    for (const char *pattern = patterns.start; pattern < patterns.end; pattern += strlen(pattern) + 1) {
        size_t same = 0;
        while (same < size_of(name) && pattern[same] != '*' && pattern[same] == lower(name.start[same])) {
            same++;
        }
        if (pattern[same] == '*' || (pattern[same] == '\0' && same == size_of(name))) return true;
    }
    return false;
}

static void drop_listed(Query *query, Text patterns) {
    size_t kept = 0;
    for (size_t i = 0; i < query->count; i++) {
        if (!is_listed(query->pieces[i].name, patterns)) query->pieces[kept++] = query->pieces[i];
    }
    query->count = kept;
}

/* Make "a=" into "a", and drop the pieces that are then empty. */
static void drop_empty(Query *query) {
    size_t kept = 0;
    for (size_t i = 0; i < query->count; i++) {
        Piece piece = query->pieces[i];
        if (size_of(piece.whole) == size_of(piece.name) + 1) piece.whole = piece.name;
        if (size_of(piece.whole)) query->pieces[kept++] = piece;
    }
    query->count = kept;
}

static bool all_named(const Query *query) {
    for (size_t i = 0; i < query->count; i++) {
        Piece piece = query->pieces[i];
        if (!size_of(piece.name) || piece.name.end == piece.whole.end) return false;
    }
    return true;
}

INLINE bool precedes(Text a, Text b) {
    while (a.start < a.end && b.start < b.end && *a.start == *b.start) a.start++, b.start++;
    return b.start < b.end && (a.start == a.end || *a.start < *b.start);
}

/* Stable, so that the values of one name keep their order. */
static void sort_by_name(Query *query) {
    for (size_t i = 1; i < query->count; i++) {
        Piece piece = query->pieces[i];
        size_t place = i;
        for (; place > 0 && precedes(piece.name, query->pieces[place - 1].name); place--) {
            query->pieces[place] = query->pieces[place - 1];
        }
        query->pieces[place] = piece;
    }
}

static char *write_pieces(char *out, const Query *query) {
    for (size_t i = 0; i < query->count; i++) {
        if (i) *out++ = '&';
        out = write_text(out, query->pieces[i].whole);
    }
    return out;
}

/* Respell a query that `standard` wrote, in which every "%" starts an escape. */
static char *write_aggressive_spelling(char *out, Text text) {
    for (; text.start < text.end; text.start++) {
        if (*text.start == '%') {
            uint8_t byte = escaped_byte(text);
            out = write_byte(out, byte, !(TRAITS[byte] & AGGRESSIVE_QUERY_DECODES));
            text.start += 2;
        } else {
            out = *text.start == '+' ? write_byte(out, ' ', true) : write_byte(out, *text.start, false);
        }
    }
    return out;
}
