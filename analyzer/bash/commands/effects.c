#include "analyzer/bash/commands/effects.h"

#include <ctype.h>

#include "analyzer/bash/commands/code.h"
#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/bash/syntax/escapes.h"
#include "analyzer/bash/syntax/script.h"
#include "analyzer/globs.h"

#define NUMBER_BYTES "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_#@" SHELL_GAP

const struct shell_word *shell_walk_document(const struct shell_site *site, const struct placed_text *text)
{
    struct shell_reader reader = shell_reader_for(site->walker, text, false);
    struct shell_word *word;

    if (shell_parse_document(&reader, &word) < 0 || (site->setting->is_posix && reader.uses_extensions))
        shell_note_unknown(site->walker, placed_text_locate(text, span_between(0, text->length)));
    shell_walk_word(site, word);
    return word;
}

static bool has_substitution(const struct placed_text *text)
{
    return strpbrk(placed_text_bytes(text).data, "$`");
}

void shell_walk_reexpanded(const struct shell_site *site, const struct shell_value *value)
{
    struct shell_setting guessed = *site->setting;

    if (guessed.guesses++ > 0 || !shell_can_spare(site->walker->work, value->text.length * SHELL_ITEM_WORK))
        return;
    guessed.is_doubtful = true;
    site->walker->work->done += value->text.length;
    if (has_substitution(&value->text))
        shell_walk_document(&(struct shell_site){site->walker, &guessed, site->step}, &value->text);
}

/* For a variable whose value is expanded or evaluated once more. */
static void note_evaluated(const struct shell_site *site, const char *name, struct span span)
{
    const struct shell_variable *variable = shell_variable(site->walker, bytes_of(name));

    shell_note_unknown_here(site->walker, span);
    if (variable->guess_count > 0)
        shell_walk_reexpanded(site, variable->guesses[0]);
}

static bool is_plain_number(const struct shell_word *word, const struct shell_word *operand)
{
    struct bytes text = shell_text_in(word->text, operand->range);

    return strspn(text.data, "0123456789") >= text.length;
}

bool shell_parameter_is_number(struct shell_walker *walker, const struct shell_word *word,
                               const struct shell_parameter *parameter)
{
    bool has_default = string_in(parameter->operation, WORDS("-", ":-"));

    if (parameter->prefix == '#' && !parameter->operand)
        return true;
    if (parameter->prefix ||
        (parameter->operand && !(has_default && is_plain_number(word, parameter->operand))))
        return false;
    if (shell_name_length(parameter->name) == 0)
        return string_in(parameter->name, WORDS("#", "?", "$", "!"));
    return shell_variable_is_number(walker, shell_variable(walker, bytes_of(parameter->name)));
}

/* The text has a gap for each expansion that gives a number. */
static void check_names(const struct shell_site *site, const char *text, struct span span)
{
    struct shell_walker *walker = site->walker;
    bool may_assign = strchr(text, '=') || strstr(text, "++") || strstr(text, "--");

    for (const char *at = text; *at && shell_spend(walker->work, 1);) {
        size_t length = shell_name_length(at);

        if (length == 0) {
            at += isdigit((unsigned char)*at) ? strspn(at, NUMBER_BYTES) : 1;
            continue;
        }
        struct shell_variable *variable = shell_variable(walker, (struct bytes){at, length});
        const char *after = at + length + strspn(at + length, " \t");
        bool is_only_set = after[0] == '=' && after[1] != '=';

        if (at[length] == *SHELL_GAP || (!is_only_set && !shell_variable_is_number(walker, variable)))
            note_evaluated(site, variable->name, span);
        if (may_assign) {
            struct shell_value number = shell_value_unknown(walker, span, NULL);

            number.may_be_text = false;
            shell_variable_set(walker, variable, number, NULL);
        }
        at += length;
    }
}

void shell_check_arithmetic(const struct shell_site *site, const struct shell_word *word)
{
    struct shell_walker *walker = site->walker;
    struct span span = shell_word_span(word);
    struct shell_value literal = {0};

    if (!shell_spend(walker->work, word->range.end - word->range.start))
        return;
    FOR_EACH (part, word->parts) {
        bool is_literal = part->kind == PART_TEXT || part->kind == PART_BRACE;

        if (is_literal)
            placed_text_copy(walker->arena, &literal.text, word->text, part->range);
        else
            placed_text_add(walker->arena, &literal.text, bytes_of(SHELL_GAP), span.start);
        if (is_literal ? !memchr(word->text->data + part->range.start, *SHELL_GAP,
                                 part->range.end - part->range.start)
                       : part->kind == PART_ARITHMETIC)
            continue;
        if (part->kind != PART_PARAMETER)
            shell_note_unknown_here(walker, span);
        else if (!shell_parameter_is_number(walker, word, part->parameter))
            note_evaluated(site, part->parameter->name, span);
    }
    if (has_substitution(&literal.text) || shell_value_text(&literal)[0] == '~') {
        shell_note_unknown_here(walker, span);
        shell_walk_reexpanded(site, &literal);
    }
    check_names(site, shell_value_text(&literal), span);
}

static void walk_arithmetic(const struct shell_site *site, const struct shell_word *word)
{
    shell_walk_word(site, word);
    shell_check_arithmetic(site, word);
}

/* Between backticks a backslash escapes only $, ` and itself, and within double quotes those too. */
static struct shell_value unescape_backticks(struct shell_walker *walker, const struct shell_word *word,
                                             const struct shell_part *part)
{
    struct shell_value code = {0};
    const char *text = word->text->data;
    struct span piece = {part->range.start, part->range.start};

    for (; piece.end < part->range.end; piece.end++) {
        if (text[piece.end] != '\\')
            continue;
        char next = text[piece.end + 1];
        if (strchr(part->drops_escape ? "$`\\\n\"" : "$`\\\n", next)) {
            placed_text_copy(walker->arena, &code.text, word->text, piece);
            piece.start = piece.end + 1 + (next == '\n');
        }
        piece.end++;
    }
    placed_text_copy(walker->arena, &code.text, word->text, (struct span){piece.start, part->range.end});
    return code;
}

static void walk_substitution(const struct shell_site *site, const struct shell_word *word,
                              const struct shell_part *part)
{
    struct shell_walker *walker = site->walker;
    struct shell_setting inner = *site->setting;
    struct shell_substitution *found = ARENA_NEW(walker->arena, struct shell_substitution);

    inner.region = shell_region_new(walker, &inner);
    inner.forks++;
    found->kind = part->kind == PART_BACKTICKS ? PART_OUTPUT : part->kind;
    found->stream = shell_stream_new_pipe(walker, &inner);
    if (part->kind == PART_WRITE_PIPE) {
        struct shell_value written = shell_value_unknown(walker, shell_word_span(word), site->step->output);

        found->stream = shell_stream_of(walker, &inner, &written);
    }
    shell_descriptor_set(walker, &inner, part->kind == PART_WRITE_PIPE ? "0" : "1", found->stream);
    if (part->kind == PART_BACKTICKS) {
        struct shell_value code = unescape_backticks(walker, word, part);

        found->steps = shell_run_code(walker, &inner, &code, shell_word_span(word), RUN_HERE);
    } else {
        found->steps = walker->walk_list(walker, &inner, part->commands, true);
    }
    inner.region->has_ended = true;
    *pair_map_slot(&walker->table, site->step, part) = found;
}

const struct shell_substitution *shell_substitution_of(const struct shell_site *site,
                                                       const struct shell_part *part)
{
    return pair_map_get(&site->walker->table, site->step, part);
}

static bool is_whole_array(const struct shell_word *subscript)
{
    struct bytes text = subscript ? shell_word_spelling(subscript) : bytes_of("");

    return text.length == 1 && strchr("@*", text.data[0]);
}

/* ${name:=value} */
static void assign_default(const struct shell_site *site, const struct shell_parameter *parameter,
                           struct span span)
{
    struct shell_value value = shell_value_unknown(site->walker, span, NULL);
    const struct shell_word *operand = parameter->operand;

    if (operand->parts.count == 1 && operand->parts.items[0].kind == PART_TEXT) {
        value.text = (struct placed_text){0};
        value.may_be_text = false;
        placed_text_copy(site->walker->arena, &value.text, operand->text, operand->parts.items[0].range);
    }
    shell_variable_set(site->walker, shell_variable(site->walker, bytes_of(parameter->name)), value, NULL);
}

static void walk_parameter(const struct shell_site *site, const struct shell_word *word,
                           const struct shell_part *part)
{
    const struct shell_parameter *parameter = part->parameter;
    struct span span = placed_text_locate(word->text, part->range);
    bool lists_names = parameter->operand && parameter->operand->parts.count == 0 &&
                       string_in(parameter->operation, WORDS("@", "*"));
    bool lists_keys = is_whole_array(parameter->subscript) && !parameter->operand;

    if (parameter->subscript && !is_whole_array(parameter->subscript))
        walk_arithmetic(site, parameter->subscript);
    if (parameter->operand)
        (string_is(parameter->operation, ":") ? walk_arithmetic : shell_walk_word)(site, parameter->operand);
    if (!*parameter->name && parameter->operand) {
        /* ${ commands; } runs them in later versions of bash. */
        struct shell_value code = {.is_uncertain = true};

        placed_text_copy(site->walker->arena, &code.text, word->text, parameter->operand->range);
        shell_run_code(site->walker, site->setting, &code, span, RUN_HERE);
    } else if (!*parameter->name || string_is(parameter->operation, "@P") ||
               (parameter->prefix == '!' && !lists_names && !lists_keys)) {
        note_evaluated(site, parameter->name, span);
    }
    if (parameter->operand && string_in(parameter->operation, WORDS("=", ":=")))
        assign_default(site, parameter, span);
}

static void walk_weak_quotes(const struct shell_site *site, const struct shell_word *word,
                             const struct shell_part *part)
{
    struct placed_text text = {0};

    if (part->kind == PART_ESCAPED)
        shell_unescape(site->walker->arena, &text, word->text, part->range, ESCAPES_QUOTED);
    else
        placed_text_copy(site->walker->arena, &text, word->text, part->range);
    if (has_substitution(&text))
        shell_walk_document(site, &text);
}

static void walk_part(const struct shell_site *site, const struct shell_word *word,
                      const struct shell_part *part)
{
    switch (part->kind) {
    case PART_PARAMETER:
        walk_parameter(site, word, part);
        break;
    case PART_ARITHMETIC:
    case PART_SUBSCRIPT:
        walk_arithmetic(site, part->inner);
        break;
    case PART_ARRAY:
        for (const struct shell_word *element = part->inner; element; element = element->next)
            shell_walk_word(site, element);
        break;
    case PART_OUTPUT:
    case PART_READ_PIPE:
    case PART_WRITE_PIPE:
    case PART_BACKTICKS:
        walk_substitution(site, word, part);
        break;
    case PART_ESCAPED:
    case PART_WEAK_QUOTES:
        if (part->is_weak)
            walk_weak_quotes(site, word, part);
        break;
    case PART_TEXT:
    case PART_BRACE:
        break;
    }
}

void shell_walk_word(const struct shell_site *site, const struct shell_word *word)
{
    struct shell_work *work = site->walker->work;

    if (!shell_enter(work, site->step->span.start))
        return;
    /* As in {name[subscript]}>file, which sets that element. */
    if (glob_matches("{*[*]}", shell_word_spelling(word)) &&
        strchr("<>\\", word->text->data[word->range.end]))
        shell_note_unknown_here(site->walker, shell_word_span(word));
    FOR_EACH (part, word->parts)
        if (shell_spend(work, 1))
            walk_part(site, word, part);
    shell_leave(work);
}
