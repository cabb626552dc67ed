/* Finding the repeats within a batch, with an open-addressed table of indexes. */
#pragma once

#include <stdlib.h>

#include "layout.h"

/* Clear the flag of each digest that equals an earlier flagged one. Return false if out of memory.
   `salt` is odd and secret, so that no one can choose URLs that pile up in one slot. */
static bool clear_repeats(const Digest *digests, uint8_t *new, uint32_t count, uint64_t salt) {
    if (count < 2) return true;
    /* A table at most an eighth full seldom makes a second look, which is a mispredicted branch. */
    int slot_bits = 64 - __builtin_clzll((uint64_t)count * 8);
    size_t last_slot = ((size_t)1 << slot_bits) - 1;
    uint32_t *slots = calloc(last_slot + 1, sizeof *slots); /* an index plus one, or zero */
    if (!slots) return false;
    for (uint32_t i = 0; i < count; i++) {
        if (!new[i]) continue;
        uint64_t words[2];
        memcpy(words, &digests[i], sizeof words);
        size_t slot = (words[0] + words[1] * salt) * salt >> (64 - slot_bits);
        while (slots[slot] && memcmp(&digests[slots[slot] - 1], &digests[i], offsetof(Digest, padding))) {
            slot = (slot + 1) & last_slot;
        }
        new[i] = !slots[slot];
        slots[slot] = i + 1;
    }
    free(slots);
    return true;
}
