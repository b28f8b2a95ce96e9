#include "analyzer/python/names/constants.h"

#include <ctype.h>

enum {
    /* Room kept for __dunder__ strings, so that padding a list with other strings does not hide one. */
    MAX_DUNDERS = 64,
    /* A result that would be longer ends in a gap. */
    MAX_BUILT_BYTES = 4096
};

bool is_dunder(struct bytes word)
{
    return word.length > strlen("____") && starts_with(word, "__") &&
           memcmp(word.data + word.length - 2, "__", 2) == 0;
}

bool constant_is_whole_text(const struct constant *constant)
{
    return constant->kind == CONSTANT_TEXT &&
           !memchr(constant->text.data, *CONSTANT_GAP, constant->text.length);
}

bool constants_are_known(struct constants constants)
{
    for (const struct constant *constant = constants.first; constant; constant = constant->next)
        if (constant->kind == CONSTANT_TEXT && !constant_is_whole_text(constant))
            return false;
    return !constants.is_open && constants.first;
}

bool constants_are_spent(const struct folding *folding)
{
    return folding->spent_bytes > FOLDING_MAX_SPENT_BYTES;
}

/* Sets share their tails, so they only ever grow at the front. */
void constants_add(struct folding *folding, struct constants *set, enum constant_kind kind, struct bytes text)
{
    struct arena *arena = folding->scopes->unit->arena;

    folding->spent_bytes += text.length + FOLDING_STEP_COST;
    for (const struct constant *constant = set->first; constant; constant = constant->next)
        if (constant->kind == kind && bytes_equal(constant->text, text))
            return;
    if (set->count >= CONSTANTS_MAX_COUNT + (is_dunder(text) ? MAX_DUNDERS : 0) ||
        constants_are_spent(folding)) {
        set->is_open = true;
        return;
    }
    struct constant *added = ARENA_NEW(arena, struct constant);
    *added = (struct constant){kind, arena_copy(arena, text), set->first};
    set->first = added;
    set->count++;
}

void constants_merge(struct folding *folding, struct constants *set, struct constants more)
{
    set->is_open = set->is_open || more.is_open;
    if (!set->first) {
        set->first = more.first;
        set->count = more.count;
        return;
    }
    for (const struct constant *constant = more.first; constant; constant = constant->next)
        constants_add(folding, set, constant->kind, constant->text);
}

static void add_built(struct folding *folding, struct constants *set, struct buffer *built)
{
    if (built->overflowed)
        built->data[built->length - 1] = *CONSTANT_GAP;
    constants_add(folding, set, CONSTANT_TEXT, buffer_bytes(built));
}

struct constants constants_as_texts(struct folding *folding, struct constants values)
{
    struct constants set = {0};

    if (values.is_open)
        constants_add(folding, &set, CONSTANT_TEXT, bytes_of(CONSTANT_GAP));
    for (const struct constant *value = values.first; value; value = value->next)
        constants_add(folding, &set, CONSTANT_TEXT, value->text);
    return set;
}

bool constants_have_text(struct constants set)
{
    for (const struct constant *constant = set.first; constant; constant = constant->next)
        if (constant->kind == CONSTANT_TEXT)
            return true;
    return false;
}

struct constants constants_concatenate(struct folding *folding, struct constants left, struct constants right)
{
    struct constants set = {.is_open = left.is_open || right.is_open};
    AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};

    for (const struct constant *head = left.first; head; head = head->next) {
        for (const struct constant *tail = right.first; tail; tail = tail->next) {
            if (constants_are_spent(folding))
                return (struct constants){set.first, set.count, true};
            buffer_clear(&built);
            buffer_append(&built, head->text.data, head->text.length);
            buffer_append(&built, tail->text.data, tail->text.length);
            add_built(folding, &set, &built);
        }
    }
    return set;
}

static void replace(struct buffer *out, struct bytes text, struct bytes old, struct bytes new)
{
    const char *end = text.data + text.length;
    const char *at = text.data;

    for (const char *found;
         !out->overflowed && (found = memmem(at, (size_t)(end - at), old.data, old.length));) {
        buffer_append(out, at, (size_t)(found - at));
        buffer_append(out, new.data, new.length);
        at = found + old.length;
    }
    buffer_append(out, at, (size_t)(end - at));
}

static void strip(struct buffer *out, struct bytes text, const char *method, const char *unwanted)
{
    size_t start = *method == 'r' ? 0 : strspn(text.data, unwanted);
    size_t end = text.length;

    while (*method != 'l' && end > start && strchr(unwanted, text.data[end - 1]))
        end--;
    buffer_append(out, text.data + start, end - start);
}

struct constants constants_apply_method(struct folding *folding, struct bytes text,
                                        const struct text_method *method)
{
    const char *name = method->name;
    const struct constant *first = method->first;
    AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};
    struct constants set = {0};

    if (string_is(name, "replace") && method->second && first->text.length > 0 && !method->has_third) {
        replace(&built, text, first->text, method->second->text);
    } else if (glob_matches("*strip", bytes_of(name)) && (first || !method->has_arguments)) {
        strip(&built, text, name, first ? first->text.data : " \t\n\r\f\v");
    } else if (string_is(name, "lower") || string_is(name, "casefold") || string_is(name, "upper")) {
        buffer_append(&built, text.data, text.length);
        for (size_t i = 0; i < built.length; i++)
            built.data[i] = (char)(*name == 'u' ? toupper : tolower)((unsigned char)built.data[i]);
    } else if ((string_is(name, "decode") || string_is(name, "encode")) &&
               (!method->has_arguments ||
                (first && (glob_matches("utf*8", first->text) || string_is(first->text.data, "ascii"))))) {
        buffer_append(&built, text.data, text.length);
    } else {
        return (struct constants){.is_open = true};
    }
    add_built(folding, &set, &built);
    return set;
}

struct constants constants_repeat(struct folding *folding, struct constants texts, long count)
{
    struct constants set = {.is_open = texts.is_open};

    for (const struct constant *text = texts.first; text; text = text->next) {
        AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};

        for (long i = 0; i < count; i++)
            buffer_append(&built, text->text.data, text->text.length);
        add_built(folding, &set, &built);
    }
    return set;
}

/* As PySlice_AdjustIndices does it. */
static long slice_end(const struct slice *slice, size_t index, long length, long step)
{
    long lowest = step < 0 ? -1 : 0;
    long highest = length + lowest;
    long value = slice->parts[index] + (slice->parts[index] < 0 ? length : 0);

    if (!slice->is_given[index])
        return (index == 0) == (step > 0) ? lowest : highest;
    return value < lowest ? lowest : value > highest ? highest : value;
}

static bool is_ascii(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isascii((unsigned char)text.data[i]))
            return false;
    return true;
}

struct constants constants_slice(struct folding *folding, struct constants texts, const struct slice *slice)
{
    struct constants set = {.is_open = texts.is_open};
    long step = slice && slice->is_given[2] ? slice->parts[2] : 1;

    for (const struct constant *text = texts.first; text; text = text->next) {
        AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};
        long length = (long)text->text.length;

        if (!slice || length > MAX_BUILT_BYTES || !is_ascii(text->text))
            buffer_append_string(&built, CONSTANT_GAP);
        else
            for (long at = slice_end(slice, 0, length, step), stop = slice_end(slice, 1, length, step);
                 step > 0 ? at < stop : at > stop; at += step)
                buffer_append(&built, text->text.data + at, 1);
        add_built(folding, &set, &built);
    }
    return set;
}
