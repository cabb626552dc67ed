/* Defines hash_group_N: MD5 and SHA-1 of N keys at once. md5_sha1.h includes this once for each width,
   with LANES set to N and TARGET to the instructions that the compiler may use. */

#define JOIN_EXPANDED(name, lanes) name##_##lanes
#define JOIN(name, lanes) JOIN_EXPANDED(name, lanes)
#define Words JOIN(Words, LANES)
#define Bytes JOIN(Bytes, LANES)
#define transpose JOIN(transpose, LANES)
#define load_chunk JOIN(load_chunk, LANES)
#define store_digests JOIN(store_digests, LANES)
#define md5_step JOIN(md5_step, LANES)
#define sha1_step JOIN(sha1_step, LANES)
#define compress JOIN(compress, LANES)
#define hash_group JOIN(hash_group, LANES)

#define ROTATE(words, bits) ((words) << (bits) | (words) >> (32 - (bits)))
#define CHOOSE(mask, ones, zeros) ((zeros) ^ ((mask) & ((ones) ^ (zeros))))

#if LANES == 1

typedef uint32_t Words;
#define SWAP_BYTES(words) __builtin_bswap32(words)

INLINE void load_chunk(Words message[16], const uint8_t *const chunks[LANES]) {
    memcpy(message, chunks[0], CHUNK_BYTES);
}

INLINE void store_digests(Digest *const digests[LANES], Words words[8]) {
    memcpy(digests[0], words, sizeof(Digest));
}

#else

typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(4 * LANES)));

#ifdef __clang__
#define SHUFFLE(Type, a, b, ...) __builtin_shufflevector((Type)(a), (Type)(b), __VA_ARGS__)
#else
#define SHUFFLE(Type, a, b, ...) __builtin_shuffle((Type)(a), (Type)(b), (Type){__VA_ARGS__})
#endif

/* Repeat a pattern of indexes for each quad of a vector; `i` is the quad's first word. */
#define QUADS_4(pattern) pattern(0)
#define QUADS_8(pattern) pattern(0), pattern(4)
#define QUADS_16(pattern) pattern(0), pattern(4), pattern(8), pattern(12)
#define QUADS JOIN(QUADS, LANES)
#define LOW_WORDS(i) i, LANES + i, i + 1, LANES + i + 1
#define HIGH_WORDS(i) i + 2, LANES + i + 2, i + 3, LANES + i + 3
#define REVERSED_WORD(i) 4 * (i) + 3, 4 * (i) + 2, 4 * (i) + 1, 4 * (i)
#define REVERSED(i) REVERSED_WORD(i), REVERSED_WORD(i + 1), REVERSED_WORD(i + 2), REVERSED_WORD(i + 3)

#if LANES == 4 && defined(__x86_64__) /* SSE2 cannot shuffle bytes. */
#define SWAP_BYTES(words) ((ROTATE(words, 8) & 0x00ff00ff) | (ROTATE(words, 24) & 0xff00ff00))
#else
#define SWAP_BYTES(words) (Words) SHUFFLE(Bytes, words, words, QUADS(REVERSED))
#endif

/* In each quad of four vectors, turn rows into columns. */
TARGET INLINE void transpose(Words rows[4]) {
    for (int pass = 0; pass < 2; pass++) {
        Words a = rows[0], b = rows[1], c = rows[2], d = rows[3];
        rows[0] = SHUFFLE(Words, a, c, QUADS(LOW_WORDS));
        rows[1] = SHUFFLE(Words, a, c, QUADS(HIGH_WORDS));
        rows[2] = SHUFFLE(Words, b, d, QUADS(LOW_WORDS));
        rows[3] = SHUFFLE(Words, b, d, QUADS(HIGH_WORDS));
    }
}

/* Where a lane's quad number `quad` lies while the vectors are transposed. */
#define QUAD_OF(vectors, lane, quad) ((uint8_t *)&vectors[4 * (quad) + (lane) % 4] + (lane) / 4 * QUAD_BYTES)

TARGET INLINE void load_chunk(Words message[16], const uint8_t *const chunks[LANES]) {
    for (int lane = 0; lane < LANES; lane++) {
        for (int quad = 0; quad < 4; quad++) {
            memcpy(QUAD_OF(message, lane, quad), chunks[lane] + quad * QUAD_BYTES, QUAD_BYTES);
        }
    }
    for (int quad = 0; quad < 4; quad++) transpose(&message[4 * quad]);
}

TARGET INLINE void store_digests(Digest *const digests[LANES], Words words[8]) {
    for (int quad = 0; quad < 2; quad++) {
        transpose(&words[4 * quad]);
        for (int lane = 0; lane < LANES; lane++) {
            memcpy((uint8_t *)digests[lane] + quad * QUAD_BYTES, QUAD_OF(words, lane, quad), QUAD_BYTES);
        }
    }
}

#endif

/* `step` is a constant once the loop in `compress` is unrolled, so these choices cost nothing. */
TARGET INLINE void md5_step(Words state[4], const Words message[16], const uint32_t sines[64], int step) {
    Words a = state[0], b = state[1], c = state[2], d = state[3];
    int round = step / 16;
    int word = round == 0 ? step : round == 1 ? 5 * step + 1 : round == 2 ? 3 * step + 5 : 7 * step;
    a += message[word % 16] + sines[step];
    a += round == 0 ? CHOOSE(b, c, d) : round == 1 ? CHOOSE(d, b, c) : round == 2 ? c ^ d ^ b : c ^ (b | ~d);
    state[0] = d;
    state[1] = b + ROTATE(a, MD5_ROTATIONS[round][step % 4]);
    state[2] = b;
    state[3] = c;
}

TARGET INLINE void sha1_step(Words state[5], Words schedule[16], int step) {
    Words a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    int round = step / 20;
    if (step >= 16) {
        Words mixed = schedule[(step - 3) % 16] ^ schedule[(step - 8) % 16] ^ schedule[(step - 14) % 16] ^
                      schedule[step % 16];
        schedule[step % 16] = ROTATE(mixed, 1);
    }
    e += schedule[step % 16] + SHA1_CONSTANTS[round];
    e += round == 0 ? CHOOSE(b, c, d) : round == 2 ? CHOOSE(c ^ d, b, c) : b ^ c ^ d;
    state[0] = e + ROTATE(a, 5);
    state[1] = a;
    state[2] = ROTATE(b, 30);
    state[3] = c;
    state[4] = d;
}

/* Take one chunk into `state`: four words of MD5, then five of SHA-1. */
TARGET INLINE void compress(Words state[9], const Words message[16], bool last) {
    Words schedule[16], next[9];
    for (int i = 0; i < 16; i++) schedule[i] = SWAP_BYTES(message[i]);
    if (last) {
        /* The length is written MD5's way. SHA-1 wants its high word first. */
        schedule[14] = message[15];
        schedule[15] = message[14];
    }
    for (int i = 0; i < 9; i++) next[i] = state[i];
    /* Hidden from GCC, which would build each constant vector in three instructions instead of loading it. */
    const uint32_t *sines = MD5_SINES;
    if (LANES > 4) __asm__("" : "+r"(sines));
    /* Each MD5 step waits for the one before, so SHA-1's steps fill the gaps. */
#pragma GCC unroll 16
    for (int part = 0; part < 16; part++) {
#pragma GCC unroll 5
        for (int i = 0; i < 5; i++) {
            if (i < 4) md5_step(next, message, sines, 4 * part + i);
            sha1_step(next + 4, schedule, 5 * part + i);
        }
    }
    for (int i = 0; i < 9; i++) state[i] += next[i];
}

TARGET static void hash_group(const Group *group, size_t chunk_count) {
    Ending endings[LANES];
    for (int lane = 0; lane < LANES; lane++) write_ending(&endings[lane], group->keys[lane], chunk_count);

    Words w[9];
    for (int i = 0; i < 9; i++) w[i] = (Words){0} + INITIAL_STATE[i < 4 ? i : i - 4];
    for (size_t chunk = 0; chunk < chunk_count; chunk++) {
        const uint8_t *chunks[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            chunks[lane] = chunk_at(group->keys[lane], &endings[lane], chunk);
        }
        Words message[16];
        load_chunk(message, chunks);
        compress(w, message, chunk + 1 == chunk_count);
    }

#define HIGH_HALVES(high, low) (((high) & 0xffff0000) | (low) >> 16)
#define TWO_CELLS(first, second) (((first) & CELL_MASK) | ((second) & CELL_MASK) << 16)
    Words digests[8] = {
        HIGH_HALVES(w[4], w[5]), HIGH_HALVES(w[0], w[1]), TWO_CELLS(w[0], w[1]),       TWO_CELLS(w[2], w[3]),
        TWO_CELLS(w[4], w[5]),   TWO_CELLS(w[6], w[7]),   TWO_CELLS(w[8], w[2] >> 16), (Words){0},
    };
    store_digests(group->digests, digests);
}

#undef SWAP_BYTES
#undef TARGET
#undef LANES
