/* The names that a rule set's patterns spell out. A pattern is tried only on a unit that has all of its own.
 */
#pragma once

#include "analyzer/unit.h"

struct vocabulary {
    struct interner words;
    struct pair_map numbers;
    size_t count;
};

void vocabulary_open(struct vocabulary *vocabulary, struct arena *arena);
/* The word's number, which is below `count`. */
size_t vocabulary_add(struct vocabulary *vocabulary, const char *word);
/*
 * For each number, whether the unit has that word: as a name, as an attribute that a string names, or as a
 * part of what a name resolves to. The resolver must have run. In the unit's arena.
 */
bool *vocabulary_find_words(const struct vocabulary *vocabulary, struct unit *unit);
