/* What the Redis store needs of the kernel: a cache of digests, and cells spelt as arguments of BITFIELD. */
#pragma once

#include "layout.h"

enum { CACHED_BYTES = 16, BUCKET_BYTES = 4 * CACHED_BYTES };
/* "$20\r\n", twenty digits and "\r\n". */
enum { LONGEST_OFFSET_BYTES = 27 };

static uint8_t *bucket_of(const Digest *digest, uint8_t *table, size_t buckets) {
    return table + digest->selector % buckets * BUCKET_BYTES;
}

static bool is_in_bucket(const Digest *digest, const uint8_t *bucket) {
    bool found = false;
    for (int at = 0; at < BUCKET_BYTES; at += CACHED_BYTES) found |= !memcmp(bucket + at, digest, CACHED_BYTES);
    return found;
}

static void put_in_bucket(const Digest *digest, uint8_t *bucket) {
    if (is_in_bucket(digest, bucket)) return;
    memmove(bucket + CACHED_BYTES, bucket, BUCKET_BYTES - CACHED_BYTES);
    memcpy(bucket, digest, CACHED_BYTES);
}

static char *append(char *out, const char *text, size_t size) { return (char *)memcpy(out, text, size) + size; }

/* Write a number's digits so that they end at `end`, and return where they start. */
static char *digits_before(char *end, uint64_t number) {
    do *--end = '0' + number % 10;
    while (number /= 10);
    return end;
}

/* Append a number as a bulk string of Redis's protocol. */
static char *append_offset(char *out, uint64_t offset) {
    char text[LONGEST_OFFSET_BYTES], *end = text + sizeof text;
    char *digits = digits_before(memcpy(end - 2, "\r\n", 2), offset);
    char *start = digits_before(memcpy(digits - 2, "\r\n", 2), end - 2 - digits);
    *--start = '$';
    return append(out, start, end - start);
}
