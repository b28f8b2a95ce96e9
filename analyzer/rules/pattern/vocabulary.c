#include "analyzer/rules/pattern/vocabulary.h"

#include <string.h>

struct word_search {
    const struct vocabulary *vocabulary;
    bool *has_word;
};

void vocabulary_open(struct vocabulary *vocabulary, struct arena *arena)
{
    static const unsigned char key[INTERNER_KEY_SIZE]; /* no secret: only the rules add words */

    *vocabulary = (struct vocabulary){.words = {.arena = arena, .key = key}, .numbers.arena = arena};
}

size_t vocabulary_add(struct vocabulary *vocabulary, const char *word)
{
    void **slot = pair_map_slot(&vocabulary->numbers, interner_add(&vocabulary->words, bytes_of(word)), NULL);

    if (!*slot) {
        size_t *number = *slot = ARENA_NEW(vocabulary->numbers.arena, size_t);

        *number = vocabulary->count++;
    }
    return *(size_t *)*slot;
}

static void mark_parts(void *context, struct bytes dotted)
{
    const struct word_search *search = context;

    for (const char *at = dotted.data, *end = at + dotted.length; at < end;) {
        const char *dot = memchr(at, '.', (size_t)(end - at));
        struct bytes part = {at, (size_t)((dot ? dot : end) - at)};
        const char *word = interner_find(&search->vocabulary->words, part);

        if (word)
            search->has_word[*(size_t *)pair_map_get(&search->vocabulary->numbers, word, NULL)] = true;
        at += part.length + 1;
    }
}

/* The lexer and the resolver have interned all of those. */
bool *vocabulary_find_words(const struct vocabulary *vocabulary, struct unit *unit)
{
    struct word_search search = {vocabulary, arena_allocate(unit->arena, vocabulary->count * sizeof(bool))};

    interner_visit(&unit->strings, mark_parts, &search);
    return search.has_word;
}
