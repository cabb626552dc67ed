/* The murmur3 scheme, on Austin Appleby's MurmurHash3 (x64, 128 bits). */
#pragma once

#include "layout.h"

/* With a seed equal to the length of a short key, the two halves of the result are correlated. */
#define MURMUR_SEED 0x75726C73u
#define MURMUR_C1 0x87c37b91114253d5u
#define MURMUR_C2 0x4cf5ad432745937fu

INLINE uint64_t rotate64(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }
INLINE uint64_t scramble_first(uint64_t word) { return rotate64(word * MURMUR_C1, 31) * MURMUR_C2; }
INLINE uint64_t scramble_second(uint64_t word) { return rotate64(word * MURMUR_C2, 33) * MURMUR_C1; }

INLINE uint64_t avalanche(uint64_t word) {
    word = (word ^ word >> 33) * 0xff51afd7ed558ccdu;
    word = (word ^ word >> 33) * 0xc4ceb9fe1a85ec53u;
    return word ^ word >> 33;
}

/* The bytes after the last whole 16, padded with zeros. */
INLINE __uint128_t murmur3_tail(Key key) {
    __uint128_t tail = 0;
    if (key.size < 16) {
        memcpy(&tail, key.bytes, key.size);
        return tail;
    }
    /* A copy of fixed size has no branch to mispredict. Two shifts, since one of 128 bits is undefined. */
    memcpy(&tail, key.bytes + key.size - 16, 16);
    return tail >> 8 >> 8 * (15 - key.size % 16);
}

INLINE void murmur3(Key key, uint64_t hash[2]) {
    uint64_t first = MURMUR_SEED, second = MURMUR_SEED;
    for (size_t at = 0; at + 16 <= key.size; at += 16) {
        uint64_t words[2];
        memcpy(words, key.bytes + at, 16);
        first = (rotate64(first ^ scramble_first(words[0]), 27) + second) * 5 + 0x52dce729;
        second = (rotate64(second ^ scramble_second(words[1]), 31) + first) * 5 + 0x38495ab5;
    }
    __uint128_t tail = murmur3_tail(key);
    first ^= scramble_first((uint64_t)tail) ^ key.size;
    second ^= scramble_second((uint64_t)(tail >> 64)) ^ key.size;
    first += second;
    second = avalanche(second + first);
    hash[0] = avalanche(first) + second;
    hash[1] = hash[0] + second;
}

static void digest_murmur3(const Key *keys, size_t count, Digest *digests) {
    const uint64_t four_cells = CELL_MASK * 0x0001000100010001u;
    for (size_t i = 0; i < count; i++) {
        uint64_t first[2], second[2];
        murmur3(keys[i], first);
        murmur3((Key){(const uint8_t *)first, sizeof first}, second);
        uint64_t words[] = {first[0], first[1] & four_cells, second[0] & four_cells,
                            (uint32_t)(second[1] & four_cells)};
        memcpy(&digests[i], words, sizeof words);
    }
}
