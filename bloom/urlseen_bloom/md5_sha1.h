/* The md5-sha1 scheme. One message cannot be hashed in parallel, so each vector lane takes a key. */
#pragma once

#include "layout.h"

enum {
    MAX_LANES = 16,
    CHUNK_BYTES = 64,  /* what MD5 and SHA-1 take in at a time; "block" means a filter's block here */
    LENGTH_BYTES = 8,  /* the end of the last chunk */
    QUAD_BYTES = 16,   /* four words: the unit that every vector instruction set shuffles cheaply */
    MAX_GROUPED_CHUNKS = 32,
};

/* RFC 1321, section 3.4. */
static const uint32_t MD5_SINES[64] = {
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
};
static const int MD5_ROTATIONS[4][4] = {{7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
/* RFC 3174, sections 5 and 6.1. MD5 starts from the first four of the same words. */
static const uint32_t SHA1_CONSTANTS[4] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
static const uint32_t INITIAL_STATE[5] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};

/* Keys with the same number of chunks, so that no lane idles while another finishes. */
typedef struct {
    Key keys[MAX_LANES];
    Digest *digests[MAX_LANES];
} Group;

/* The last one or two chunks of a key, with the padding that both hashes share. */
typedef struct {
    uint8_t bytes[QUAD_BYTES + 2 * CHUNK_BYTES];
} Ending;

INLINE size_t chunks_of(Key key) { return (key.size + LENGTH_BYTES) / CHUNK_BYTES + 1; }

INLINE void write_ending(Ending *ending, Key key, size_t chunks) {
    uint8_t *start = ending->bytes + QUAD_BYTES;
    ptrdiff_t rest = key.size % CHUNK_BYTES;
    const uint8_t *source = key.bytes + key.size - rest;
    /* Apart, because compilers turn one larger memset into a slow string instruction. */
    memset(start, 0, CHUNK_BYTES);
    memset(start + CHUNK_BYTES, 0, CHUNK_BYTES);
    if (key.size < QUAD_BYTES) {
        memcpy(start, source, rest);
    } else {
        /* Overlapping copies of fixed size never read past the key and have no branch to mispredict.
           They reach back by up to a quad, for which an Ending leaves room. */
        for (ptrdiff_t quad = 0; quad < CHUNK_BYTES; quad += QUAD_BYTES) {
            ptrdiff_t at = quad < rest - QUAD_BYTES ? quad : rest - QUAD_BYTES;
            memcpy(start + at, source + at, QUAD_BYTES);
        }
    }
    start[rest] = 0x80;
    uint64_t bits = (uint64_t)key.size * 8;
    memcpy(start + (chunks - key.size / CHUNK_BYTES) * CHUNK_BYTES - LENGTH_BYTES, &bits, LENGTH_BYTES);
}

INLINE const uint8_t *chunk_at(Key key, const Ending *ending, size_t chunk) {
    size_t whole = key.size / CHUNK_BYTES;
    const uint8_t *start = chunk < whole ? key.bytes : ending->bytes + QUAD_BYTES;
    return start + (chunk < whole ? chunk : chunk - whole) * CHUNK_BYTES;
}

#define LANES 1
#define TARGET
#include "md5_sha1_lanes.h"

/* SSE2 and NEON are part of x86-64 and AArch64, so this path needs no test of the CPU. */
#define LANES 4
#define TARGET
#include "md5_sha1_lanes.h"

#ifdef __x86_64__
#define LANES 8
#define TARGET __attribute__((target("avx2")))
#include "md5_sha1_lanes.h"

#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512bw")))
#include "md5_sha1_lanes.h"
#endif

typedef struct {
    const char *name;
    size_t lanes;
    void (*hash)(const Group *group, size_t chunks);
} VectorPath;

/* Return the widest path that this CPU has, but none wider than the one named `ceiling`. */
static VectorPath choose_path(const char *ceiling) {
    const struct {
        VectorPath path;
        bool supported;
    } choices[] = {
        {{"none", 1, hash_group_1}, true},
        {{"portable", 4, hash_group_4}, true},
#ifdef __x86_64__
        {{"avx2", 8, hash_group_8}, __builtin_cpu_supports("avx2")},
        {{"avx512", 16, hash_group_16}, __builtin_cpu_supports("avx512bw")},
#endif
    };
    VectorPath path = choices[0].path;
    for (size_t i = 0; i < sizeof choices / sizeof *choices && choices[i].supported; i++) {
        path = choices[i].path;
        if (ceiling && strcmp(ceiling, path.name) == 0) break;
    }
    return path;
}

static void hash_part_of_group(VectorPath path, Group *group, size_t used, size_t chunks) {
    if (used == 1) {
        hash_group_1(group, chunks);
        return;
    }
    /* The spare lanes repeat the first key. */
    for (size_t lane = used; lane < path.lanes; lane++) {
        group->keys[lane] = group->keys[0];
        group->digests[lane] = group->digests[0];
    }
    path.hash(group, chunks);
}

static void digest_md5_sha1(VectorPath path, const Key *keys, size_t count, Digest *digests) {
    /* By number of chunks. Group 0 takes the keys that are too long to find company, one at a time. */
    Group groups[MAX_GROUPED_CHUNKS + 1];
    uint8_t used[MAX_GROUPED_CHUNKS + 1] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t chunks = chunks_of(keys[i]);
        size_t kind = chunks <= MAX_GROUPED_CHUNKS && count > 1 ? chunks : 0;
        Group *group = &groups[kind];
        group->keys[used[kind]] = keys[i];
        group->digests[used[kind]] = &digests[i];
        if (kind == 0) {
            hash_group_1(group, chunks);
        } else if (++used[kind] == path.lanes) {
            path.hash(group, chunks);
            used[kind] = 0;
        }
    }
    for (size_t chunks = 1; chunks <= MAX_GROUPED_CHUNKS; chunks++) {
        if (used[chunks]) hash_part_of_group(path, &groups[chunks], used[chunks], chunks);
    }
}
