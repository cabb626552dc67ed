/* The inner loops of page comparison, free of Python. twin.py says what each computes. */

#include <stddef.h>
#include <stdint.h>

#define KIND_SHIFT 21
enum { SEPARATOR, LETTER, DIGIT, MARK };

#define MAX_HASHES 128
#define MAX_OCCURRENCES 256
#define FIGURE_CONTEXT 4
#define FIGURE_REACH 32
#define GOLDEN 0x9E3779B97F4A7C15u
#define PRIME ((UINT64_C(1) << 61) - 1)
#define BASE UINT64_C(0x0B4F1C2D9E3779B1)

static inline uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9u;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBu;
    return x ^ (x >> 31);
}

static inline size_t least(size_t a, size_t b) { return a < b ? a : b; }

/* `tokens` has room for count + 1. A token's lowest bit says whether it starts with a digit. */
static size_t hash_tokens(const uint32_t *units, size_t count, int by_character, uint64_t *tokens) {
    size_t found = 0;
    uint64_t hash = 0, numeric = 0;
    int in_token = 0, in_word = 0;
    /* Without branches, since no predictor guesses where words end. */
    for (size_t i = 0; i < count; i++) {
        uint32_t kind = units[i] >> KIND_SHIFT;
        int is_mark = kind == MARK, is_word = (kind == LETTER) | (kind == DIGIT);
        int continues = (is_mark & in_token) | (is_word & in_word);
        in_token = kind != SEPARATOR;
        in_word = (is_word & !by_character) | (is_mark & in_word);
        uint64_t keep = -(uint64_t)continues;
        found += (size_t)(in_token & !continues);
        hash = ((hash & keep) + units[i]) * GOLDEN;
        hash ^= hash >> 32;
        numeric = (numeric & keep) | ((uint64_t)(kind == DIGIT) & ~keep);
        /* Token n goes to slot n, from 1; separators write to the spare slot 0. */
        tokens[found & -(size_t)in_token] = hash << 1 | numeric;
    }
    return found;
}

static size_t hash_shingles(const uint64_t *tokens, size_t count, size_t size, uint32_t *shingles) {
    size_t found = 0;
    for (; found + size <= count; found++) {
        uint64_t hash = 0, any = 0;
        for (size_t i = found; i < found + size; i++) {
            hash = (hash << 23 | hash >> 41) * GOLDEN + tokens[i];
            any |= tokens[i];
        }
        shingles[found] = (uint32_t)(mix(hash) >> 33 << 1 | (any & 1));
    }
    return found;
}

static inline int is_alnum(uint32_t unit) {
    return unit >> KIND_SHIFT == LETTER || unit >> KIND_SHIFT == DIGIT;
}

static inline int is_joiner(uint32_t unit) {
    return unit == '.' || unit == ',' || unit == ':' || unit == '/' || unit == '-';
}

static size_t hash_figures(const uint32_t *units, size_t count, uint32_t *figures) {
    size_t found = 0, end = 0;
    for (size_t start = 0; start < count; start++) {
        if (units[start] >> KIND_SHIFT != DIGIT) continue;
        if (start < end || (start && is_alnum(units[start - 1]))) continue;
        for (end = start + 1; end < count; end++)
            if (!is_alnum(units[end + (is_joiner(units[end]) && end + 1 < count)])) break;
        uint64_t hash = start && units[start - 1] == '-';
        int before = 0, is_price = 0;
        for (size_t i = start; i > start - least(start, FIGURE_REACH) && before < FIGURE_CONTEXT; i--) {
            if (units[i - 1] >> KIND_SHIFT == SEPARATOR || units[i - 1] >> KIND_SHIFT == DIGIT) continue;
            hash = (hash + units[i - 1]) * GOLDEN;
            before++;
        }
        for (size_t i = start; i < end; i++) hash = mix(hash + units[i]);
        for (size_t i = start - least(start, 2); i < least(end + 2, count); i++) is_price |= units[i] == '$';
        figures[found++] = (uint32_t)(hash >> 33 << 1 | (uint64_t)is_price);
    }
    return found;
}

static uint32_t multipliers[MAX_HASHES], addends[MAX_HASHES];

static void choose_hash_functions(void) {
    for (uint64_t i = 0; i < MAX_HASHES; i++) {
        uint64_t bits = mix((i + 1) * GOLDEN);
        multipliers[i] = (uint32_t)bits | 1;
        addends[i] = (uint32_t)(bits >> 32);
    }
}

static inline __attribute__((always_inline)) void sign(const uint32_t *shingles, size_t count,
                                                       uint32_t *restrict signature) {
    for (size_t i = 0; i < MAX_HASHES; i++) {
        uint32_t lowest = UINT32_MAX;
        for (size_t s = 0; s < count; s++) {
            uint32_t value = shingles[s] * multipliers[i] + addends[i];
            lowest = value < lowest ? value : lowest;
        }
        signature[i] = lowest;
    }
}

#ifdef __x86_64__
/* The x86 baseline has no vector multiply or minimum for 32 bits. */
__attribute__((target("avx2"))) static void sign_avx2(const uint32_t *shingles, size_t count,
                                                      uint32_t *signature) {
    sign(shingles, count, signature);
}
#endif

static void hash_bands(const uint32_t *shingles, size_t count, size_t bands, size_t rows, uint64_t *keys) {
    uint32_t signature[MAX_HASHES];
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        sign_avx2(shingles, count, signature);
    else
#endif
        sign(shingles, count, signature);
    for (size_t band = 0; band < bands; band++) {
        keys[band] = (band + 1) * GOLDEN;
        for (size_t row = 0; row < rows; row++) keys[band] = mix(keys[band] + signature[band * rows + row]);
    }
    keys[bands] = 0;
    for (size_t s = 0; s < count; s++) keys[bands] += mix(shingles[s]);
}

static size_t count_shared(const uint32_t *a, size_t a_count, const uint32_t *b, size_t b_count,
                           size_t *numeric) {
    size_t shared = 0, odd = 0;
    for (size_t i = 0, j = 0; i < a_count && j < b_count;) {
        uint32_t x = a[i], y = b[j];
        shared += x == y;
        odd += (x == y) & x;
        i += x <= y;
        j += y <= x;
    }
    *numeric = odd;
    return shared;
}

/* Modulo PRIME, for values under 2^124. */
static inline uint64_t reduce(__uint128_t value) {
    uint64_t sum = ((uint64_t)value & PRIME) + (uint64_t)(value >> 61);
    sum = (sum & PRIME) + (sum >> 61);
    return sum >= PRIME ? sum - PRIME : sum;
}

static size_t hash_grams(const uint32_t *letters, size_t count, size_t k, uint64_t *hashes) {
    if (count < k) return 0;
    uint64_t hash = 0, power = 1;
    for (size_t i = 0; i < k; i++) {
        hash = reduce((__uint128_t)hash * BASE + letters[i]);
        power = reduce((__uint128_t)power * BASE);
    }
    hashes[0] = mix(hash);
    for (size_t i = k; i < count; i++) {
        __uint128_t change = (__uint128_t)letters[i - k] * (PRIME - power) + letters[i];
        hash = reduce((__uint128_t)hash * BASE + change);
        hashes[i - k + 1] = mix(hash);
    }
    return count - k + 1;
}

static size_t select_minima(const uint64_t *hashes, size_t count, size_t window, uint32_t *positions) {
    size_t found = 0, lowest = 0;
    window = least(window, count);
    for (size_t start = 0; count && start + window <= count; start++) {
        size_t last = start + window - 1;
        if (!found || lowest < start) {
            uint64_t value = UINT64_MAX;
            for (size_t i = start; i <= last; i++) {
                lowest = hashes[i] <= value ? i : lowest;
                value = hashes[i] <= value ? hashes[i] : value;
            }
        } else if (hashes[last] <= hashes[lowest]) {
            lowest = last;
        } else {
            continue;
        }
        positions[found++] = (uint32_t)lowest;
    }
    return found;
}

typedef struct {
    const uint32_t *text, *source;
    size_t text_count, source_count;
} Pair;

/* A fingerprint's position in the text, and the range of `occurrences` that holds those in the source. */
typedef struct {
    uint32_t position, first, end;
} Seed;

typedef struct {
    uint32_t start, end, source_start;
} Run;

/* Grow a run from a position in each text, by at most `left` and `right` letters. */
static Run grow(Pair pair, size_t at, size_t source_at, size_t left, size_t right) {
    size_t back = 0, on = 0;
    left = least(left, least(at, source_at));
    right = least(right, least(pair.text_count - at, pair.source_count - source_at));
    while (back < left && pair.text[at - back - 1] == pair.source[source_at - back - 1]) back++;
    while (on < right && pair.text[at + on] == pair.source[source_at + on]) on++;
    return (Run){(uint32_t)(at - back), (uint32_t)(at + on), (uint32_t)(source_at - back)};
}

static inline int covers(Run run, size_t start, size_t end) { return run.start <= start && end <= run.end; }

/* `runs` has room for two a seed. */
static size_t find_runs(Pair pair, const Seed *seeds, size_t seed_count, const uint32_t *occurrences,
                        size_t k, size_t window, Run *runs) {
    size_t found = 0;
    Run last = {0, 0, 0};
    for (const Seed *seed = seeds; seed < seeds + seed_count; seed++) {
        size_t at = seed->position;
        size_t start = at - least(at, window - 1), end = least(at + k + window - 1, pair.text_count);
        if (covers(last, start, end)) continue;
        Run widest[2] = {{UINT32_MAX, 0, 0}, {UINT32_MAX, 0, 0}};
        for (size_t i = seed->first; i < least(seed->end, (size_t)seed->first + MAX_OCCURRENCES); i++) {
            Run run = grow(pair, at, occurrences[i], at - start, end - at);
            if (run.end < at + k) continue;
            if (run.start < widest[0].start || covers(run, start, end)) widest[0] = run;
            if (run.end > widest[1].end || covers(run, start, end)) widest[1] = run;
            if (covers(run, start, end)) break;
        }
        for (int side = 0; side < 2 && widest[side].end; side++) {
            Run run = widest[side];
            if (covers(last, run.start, run.end)) continue;
            size_t left = run.start > last.start ? run.start - last.start : 0;
            last = runs[found++] = grow(pair, run.start, run.source_start, left, SIZE_MAX);
        }
    }
    return found;
}
