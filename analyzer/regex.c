#include "analyzer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <limits.h>
#include <pcre2.h>
#include <stdlib.h>

#include "common/text.h"

enum {
    MAX_HEAP_KIB = 32 * 1024,
    /* Running along the text is this much cheaper than trying an item. */
    BYTES_PER_STEP = 8,
    NAME_ENTRY_NUMBER_SIZE = 2
};

struct regex {
    pcre2_code *code;
    pcre2_match_data *data;
    pcre2_match_context *context;
    /* Of the search that is running, or that ran last. */
    struct unit *unit;
    const char *text;
    size_t position;
};

/*
 * PCRE2's match limit starts afresh at each position in the text, and does not count a run over repeated
 * characters. So it calls this before each item, which sees both.
 */
static int count_step(pcre2_callout_block *block, void *context)
{
    struct regex *regex = context;
    size_t now = block->current_position;
    size_t moved = now > regex->position ? now - regex->position : regex->position - now;

    regex->position = now;
    return unit_spend(regex->unit, 1 + moved / BYTES_PER_STEP) ? 0 : PCRE2_ERROR_CALLOUT;
}

struct regex *regex_new(struct bytes source, unsigned options, struct error *err)
{
    uint32_t flags = PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT |
                     (options & REGEX_ANCHORED ? PCRE2_ANCHORED : 0) |
                     (options & REGEX_MULTILINE ? PCRE2_MULTILINE : 0);
    int failure;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)source.data, source.length, flags, &failure, &offset, NULL);

    if (!code) {
        PCRE2_UCHAR cause[ERROR_MESSAGE_SIZE / 2];

        pcre2_get_error_message(failure, cause, sizeof(cause));
        error_format(err, 0, "bad regular expression: %s, at offset %zu", (const char *)cause, offset);
        return NULL;
    }
    struct regex *regex = xcalloc(1, sizeof(*regex));
    *regex = (struct regex){.code = code,
                            .data = pcre2_match_data_create_from_pattern(code, NULL),
                            .context = pcre2_match_context_create(NULL)};
    if (!regex->data || !regex->context)
        abort(); /* out of memory, as in xmalloc */
    pcre2_set_heap_limit(regex->context, MAX_HEAP_KIB);
    pcre2_set_callout(regex->context, count_step, regex);
    return regex;
}

void regex_delete(struct regex *regex)
{
    if (!regex)
        return;
    pcre2_match_context_free(regex->context);
    pcre2_match_data_free(regex->data);
    pcre2_code_free(regex->code);
    free(regex);
}

static bool search(struct regex *regex, struct unit *unit, struct bytes text, size_t offset, uint32_t flags)
{
    regex->unit = unit;
    regex->text = text.data;
    regex->position = offset;

    int result = pcre2_match(regex->code, (PCRE2_SPTR)text.data, text.length, offset,
                             flags | PCRE2_NO_UTF_CHECK, regex->data, regex->context);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        unit_spend(unit, UNIT_ALL_STEPS);
    return result >= 0;
}

bool regex_find(struct regex *regex, struct unit *unit, struct bytes text)
{
    for (uint32_t flags = 0; unit_spend(unit, 1); flags = PCRE2_NOTBOL) {
        size_t valid = text_valid_length(text);
        bool is_last = valid == text.length;

        unit_spend(unit, valid / BYTES_PER_STEP);
        if (search(regex, unit, (struct bytes){text.data, valid}, 0, flags | (is_last ? 0 : PCRE2_NOTEOL)))
            return true;
        if (is_last)
            break;
        text = (struct bytes){text.data + valid + 1, text.length - valid - 1};
    }
    return false;
}

bool regex_next(struct regex *regex, struct unit *unit, struct bytes text, size_t *offset)
{
    if (!search(regex, unit, text, *offset, *offset > 0 ? PCRE2_NOTEMPTY_ATSTART : 0))
        return false;
    *offset = pcre2_get_ovector_pointer(regex->data)[1];
    /* An empty match at the start would be found for ever. */
    if (*offset == 0 && !search(regex, unit, text, 0, PCRE2_NOTEMPTY_ATSTART))
        return false;
    *offset = pcre2_get_ovector_pointer(regex->data)[1];
    return true;
}

size_t regex_group_count(const struct regex *regex)
{
    return pcre2_get_ovector_count(regex->data);
}

struct bytes regex_group(const struct regex *regex, size_t group)
{
    const size_t *ends = pcre2_get_ovector_pointer(regex->data) + 2 * group;

    return ends[0] == PCRE2_UNSET || ends[0] > ends[1]
               ? (struct bytes){0}
               : (struct bytes){regex->text + ends[0], ends[1] - ends[0]};
}

const char *regex_group_name(const struct regex *regex, size_t group)
{
    uint32_t count;
    uint32_t size;
    PCRE2_SPTR entry;

    pcre2_pattern_info(regex->code, PCRE2_INFO_NAMECOUNT, &count);
    pcre2_pattern_info(regex->code, PCRE2_INFO_NAMEENTRYSIZE, &size);
    pcre2_pattern_info(regex->code, PCRE2_INFO_NAMETABLE, (void *)&entry);
    for (; count > 0; count--, entry += size)
        if (((size_t)entry[0] << CHAR_BIT | entry[1]) == group)
            return (const char *)entry + NAME_ENTRY_NUMBER_SIZE;
    return NULL;
}
