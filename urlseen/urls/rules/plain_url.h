/* The key of a plain URL: http or https, an ASCII host name, no userinfo, no dot segment, no control
   character and no stray "%". For any other, these functions return NULL and the full parser decides. */
#pragma once

#include "query.h"

enum {
    MAX_PLAIN_BYTES = 4096,
    /* `aggressive` adds an "s", and an empty path a "/", but the host that they follow does not grow. */
    MAX_KEY_BYTES = GROWTH * MAX_PLAIN_BYTES,
    MAX_PORT = 65535,
};

typedef struct {
    bool aggressive;
    Text dropped, tracking;
} Rules;

#define LITERAL(string) ((Text){string, &string[sizeof string - 1]})

INLINE bool starts_with(Text text, Text prefix) {
    return size_of(text) >= size_of(prefix) && memcmp(text.start, prefix.start, size_of(prefix)) == 0;
}

INLINE bool equals(Text text, Text other) {
    return size_of(text) == size_of(other) && starts_with(text, other);
}

/* Drop spaces and control characters at both ends, as the parser does. */
INLINE Text trim(Text url) {
    while (size_of(url) && (uint8_t)url.start[0] <= ' ') url.start++;
    while (size_of(url) && (uint8_t)url.end[-1] <= ' ') url.end--;
    return url;
}

/* Return the start of the host. */
INLINE const char *skip_scheme(Text url) {
    if (size_of(url) < sizeof "http://a" - 1 || memcmp(url.start, "http", 4) != 0) return NULL;
    const char *colon = url.start + 4 + (url.start[4] == 's');
    return memcmp(colon, "://", 3) == 0 ? colon + 3 : NULL;
}

/* Four URLs in five pass this test, and need no writing at all. */
INLINE bool is_standard_key(Text url) {
    const char *host = skip_scheme(url);
    if (!host) return false;
    const char *path = skip((Text){host, url.end}, ordinary_in_host);
    if (path == url.end || *path != '/' || !is_lower(path[-1])) return false;
    return all_ordinary((Text){path, url.end}, ordinary_in_path);
}

/* Return the host name at the start of the text, or nothing if it could be Punycode or an address. */
static Text find_host(Text text) {
    Text host = {text.start, skip(text, ordinary_in_host)}, nothing = {text.start, text.start};
    for (; host.end < text.end && TRAITS[(uint8_t)*host.end] & UNRESERVED; host.end++) {
        /* The scheme comes before the host, so looking back stays inside the URL. */
        if (*host.end == '-' && host.end[-1] == '-' && lower(host.end[-2]) == 'n') return nothing;
    }
    const char *last_label = host.end;
    while (last_label > host.start && last_label[-1] != '.') last_label--;
    return last_label < host.end && is_lower(lower(*last_label)) ? host : nothing;
}

/* Move past ":" and a number without a leading zero, if they are there, and return them. */
static Text take_port(Text *rest) {
    Text port = {rest->start, rest->start};
    if (size_of(*rest) < 2 || rest->start[0] != ':' || rest->start[1] == '0') return port;
    int number = 0;
    for (const char *digit = rest->start + 1; digit < rest->end && is_digit(*digit); digit++) {
        number = number * 10 + (*digit - '0');
        if (number > MAX_PORT) break;
        port.end = digit + 1;
    }
    rest->start = port.end;
    return port;
}

static Text without_www(Text host) {
    while (size_of(host) > 4 && lower(host.start[0]) == 'w' && lower(host.start[1]) == 'w' &&
           lower(host.start[2]) == 'w' && host.start[3] == '.' &&
           memchr(host.start + 4, '.', size_of(host) - 4)) {
        host.start += 4;
    }
    return host;
}

static char *write_origin(char *out, Text *rest, const Rules *rules) {
    const char *after_scheme = skip_scheme(*rest);
    if (!after_scheme) return NULL;
    bool secure = rest->start[4] == 's';
    Text host = find_host((Text){after_scheme, rest->end});
    if (!size_of(host)) return NULL;
    rest->start = host.end;
    Text port = take_port(rest);
    if (size_of(*rest) && *rest->start != '/' && *rest->start != '?' && *rest->start != '#') return NULL;

    if (size_of(port) && equals(port, secure ? LITERAL(":443") : LITERAL(":80"))) port.end = port.start;
    if (rules->aggressive) {
        secure |= !size_of(port);
        host = without_www(host);
    }
    out = secure ? write_text(out, LITERAL("https://")) : write_text(out, LITERAL("http://"));
    while (host.start < host.end) *out++ = lower(*host.start++);
    return size_of(port) ? write_text(out, port) : out;
}

static char *write_path(char *out, Text *rest, const Rules *rules) {
    char *path = out;
    if (!starts_with(*rest, LITERAL("/"))) return write_byte(out, '/', false);
    out = write_part(out, rest, PATH, UNRESERVED | (rules->aggressive ? AGGRESSIVE_PATH_DECODES : 0));
    if (!out || !rules->aggressive) return out;
    /* It may start a session id. */
    if (memchr(path, ';', out - path)) return NULL;
    while (out > path + 1 && out[-1] == '/') out--;
    return out;
}

static char *write_query(char *out, Text *rest, const Rules *rules) {
    if (!starts_with(*rest, LITERAL("?"))) return out;
    rest->start++;
    char spelled[MAX_KEY_BYTES], *pieces = out + 1;
    Query query;
    char *end = write_part(spelled, rest, QUERY, UNRESERVED);
    if (!end || !split_query(&query, (Text){spelled, end})) return NULL;
    drop_listed(&query, rules->dropped);
    if (all_named(&query)) sort_by_name(&query);
    end = write_pieces(pieces, &query);

    /* A second pass, as in the rules: names that only now become equal keep the order of the first. */
    if (rules->aggressive) {
        split_query(&query, (Text){spelled, write_aggressive_spelling(spelled, (Text){pieces, end})});
        drop_empty(&query);
        drop_listed(&query, rules->tracking);
        drop_listed(&query, rules->dropped);
        sort_by_name(&query);
        end = write_pieces(pieces, &query);
    }
    *out = '?';
    return end == pieces ? out : end;
}

static char *write_fragment(char *out, Text rest, const Rules *rules) {
    if (!size_of(rest)) return out;
    Text fragment = {rest.start + 1, rest.start + 1};
    bool may_select = false;
    for (; fragment.end < rest.end; fragment.end++) {
        char byte = *fragment.end;
        if (is_control(byte)) return NULL;
        if (byte == ':' && starts_with((Text){fragment.end, rest.end}, LITERAL(":~:"))) break;
        may_select |= byte == '/' || byte == '=';
    }
    bool is_route = starts_with(fragment, LITERAL("!")) || starts_with(fragment, LITERAL("/"));
    bool is_empty_route = (is_route && size_of(fragment) == 1) || equals(fragment, LITERAL("!/"));
    if (is_empty_route || !(is_route || (may_select && !rules->aggressive))) return out;
    *out++ = '#';
    for (; fragment.start < fragment.end; fragment.start++) {
        uint8_t byte = *fragment.start;
        out = write_byte(out, byte, TRAITS[byte] & ESCAPED_IN_FRAGMENT);
    }
    return out;
}

/* `out` has room for MAX_KEY_BYTES. The SCAN_REACH bytes before the URL's end must be readable. */
static char *write_key(char *out, Text url, const Rules *rules) {
    if (size_of(url) > MAX_PLAIN_BYTES) return NULL;
    out = write_origin(out, &url, rules);
    if (out) out = write_path(out, &url, rules);
    if (out) out = write_query(out, &url, rules);
    return out ? write_fragment(out, url, rules) : NULL;
}
