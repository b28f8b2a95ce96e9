#include "analyzer/bash/commands/expansion.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "analyzer/bash/commands/braces.h"
#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/bash/syntax/escapes.h"

#define BLANKS " \t\n"

enum {
    MAX_SEPARATORS = 16,
    /* A longer value is followed only into a word of its own, so that a=$a$a cannot double it many times. */
    MAX_JOINED_LENGTH = 4096
};

/* The arguments that one word is becoming. */
struct fields {
    struct shell_expansion *expansion;
    struct shell_walker *walker;
    const struct shell_word *word;
    struct shell_values *out; /* NULL if the word stays whole */
    struct shell_value field;
    bool has_field; /* even if it is empty, as after "" */
    bool has_bracket;
    size_t bracket_offset;
};

static void end_field(struct fields *fields)
{
    struct shell_value *field = &fields->field;

    field->word = fields->word;
    field->span = shell_word_span(fields->word);
    if (fields->has_field && shell_spend(fields->walker->work, 2 * sizeof(*field)))
        *ARENA_APPEND(fields->walker->arena, fields->out) = *field;
    /* Where a guess splits is a guess too. */
    *field = (struct shell_value){.is_uncertain = field->may_split,
                                  .may_split = field->may_split,
                                  .may_be_text = field->may_split && field->may_be_text,
                                  .flow = field->may_split ? field->flow : NULL};
    fields->has_field = fields->has_bracket = false;
}

static void mark_glob(struct fields *fields, size_t offset)
{
    shell_value_doubt(&fields->field, offset);
    fields->field.is_glob = fields->field.may_split = fields->field.may_be_text = true;
}

/* Looks for globs in the field from `start` on, which is outside quotes. */
static void find_globs(struct fields *fields, size_t start)
{
    const char *text = shell_value_text(&fields->field);

    for (size_t at = start; fields->out && at < fields->field.text.length; at++) {
        if (text[at] == '[' && !fields->has_bracket) {
            fields->has_bracket = true;
            fields->bracket_offset = at;
        } else if (text[at] == ']' && fields->has_bracket) {
            mark_glob(fields, fields->bracket_offset);
        } else if (text[at] == '*' || text[at] == '?' || text[at] == '(') {
            mark_glob(fields, text[at] == '(' ? 0 : at);
        }
    }
}

/* After text of the word itself has been appended from `start` on. */
static void finish_literal(struct fields *fields, size_t start, bool is_quoted)
{
    struct shell_value *field = &fields->field;
    const char *text = shell_value_text(field);
    const char *gap = strchr(text + start, *SHELL_GAP);

    fields->has_field = true;
    fields->walker->work->done += field->text.length - start;
    if (gap) {
        shell_value_doubt(field, (size_t)(gap - text));
        field->may_be_text = true;
        field->may_split = field->may_split || (!is_quoted && fields->out);
        field->flow =
            data_flow_join(fields->walker->arena, field->flow, fields->expansion->site.setting->gap_flow);
    }
    /* The block can make HOME and OLDPWD anything. */
    if (!is_quoted && text[0] == '~' && start == 0) {
        shell_value_doubt(field, 0);
        field->may_be_text = true;
    }
    if (!is_quoted)
        find_globs(fields, start);
}

/* The bytes at which the result of an expansion is split. */
static void list_separators(struct fields *fields, bool *is_certain, char separators[MAX_SEPARATORS])
{
    struct shell_variable *variable = shell_variable(fields->walker, bytes_of("IFS"));
    const char *usual = *is_certain ? BLANKS : BLANKS SHELL_ELEMENT_BREAK;
    bool is_set = !shell_variable_lacks(fields->walker, variable, FACT_SET);
    bool has_guess = is_set && variable->guess_count > 0 && !variable->guesses[0]->is_uncertain;

    snprintf(separators, MAX_SEPARATORS, "%s%.*s", usual,
             (int)(MAX_SEPARATORS - sizeof(BLANKS SHELL_ELEMENT_BREAK)),
             has_guess ? shell_value_text(variable->guesses[0]) : "");
    *is_certain = *is_certain && !is_set;
    fields->field.may_be_text = fields->field.may_be_text || is_set;
}

/* Appends what an expansion gives. `is_list` is for "$@" and its like, which split within quotes too. */
static void add_result(struct fields *fields, struct shell_value result, bool is_quoted, bool is_list)
{
    struct shell_value *field = &fields->field;
    struct bytes text = placed_text_bytes(&result.text);
    bool is_certain = !result.is_uncertain;
    char separators[MAX_SEPARATORS] = "";

    if (fields->out && !is_quoted)
        list_separators(fields, &is_certain, separators);
    else if (fields->out && is_list)
        separators[0] = *SHELL_ELEMENT_BREAK;
    if (!shell_can_spare(fields->walker->work, text.length * (*separators ? SHELL_ITEM_WORK : 1)) ||
        (text.length > MAX_JOINED_LENGTH && field->text.length > MAX_JOINED_LENGTH) ||
        (!is_certain && text.length == 0)) {
        text = bytes_of(SHELL_GAP);
        is_certain = false;
        result.may_be_text = result.may_be_text || result.text.length > 0;
    }
    if (!is_certain) {
        shell_value_doubt(field, field->text.length);
        field->may_split = field->may_split || *separators;
        field->may_be_text = field->may_be_text || result.may_be_text;
        field->flow = data_flow_join(fields->walker->arena, field->flow, result.flow);
    }
    fields->walker->work->done += text.length;
    for (size_t at = 0; at < text.length; at++) {
        size_t start = field->text.length;
        size_t length = MIN(strcspn(text.data + at, separators), text.length - at);

        placed_text_insert(fields->walker->arena, &field->text, (struct bytes){text.data + at, length},
                           result.span);
        fields->has_field = fields->has_field || length > 0;
        if (!is_quoted)
            find_globs(fields, start);
        if ((at += length) < text.length)
            end_field(fields);
    }
}

static struct shell_value guess_argument(struct fields *fields, const char *name, struct span span)
{
    struct shell_values arguments = fields->expansion->site.setting->arguments;
    size_t number = strtoul(name, NULL, DECIMAL);

    if (arguments.count <= 1 && !string_is(name, "0"))
        arguments = fields->walker->set_arguments;
    if (!isdigit((unsigned char)*name))
        return shell_values_join(fields->walker, shell_values_after(arguments, 1), SHELL_ELEMENT_BREAK);
    return number < arguments.count ? arguments.items[number]
                                    : shell_value_unknown(fields->walker, span, NULL);
}

static struct shell_value guess_variable(struct fields *fields, struct shell_variable *variable,
                                         struct span span)
{
    struct shell_expansion *expansion = fields->expansion;
    struct shell_value value = {0};

    expansion->choice_count = MAX(expansion->choice_count, variable->guess_count);
    if (variable->guess_count > 0)
        value = *variable->guesses[MIN(expansion->choice, variable->guess_count - 1)];
    else if (string_in(variable->name, WORDS("IFS", "SHELL", "BASH")))
        placed_text_insert(fields->walker->arena, &value.text,
                           bytes_of(string_is(variable->name, "IFS") ? " " : "/bin/bash"), span);
    value.flow = &variable->flow;
    return value;
}

static void add_parameter(struct fields *fields, const struct shell_word *word, const struct shell_part *part)
{
    const struct shell_parameter *parameter = part->parameter;
    struct shell_walker *walker = fields->walker;
    struct span span = placed_text_locate(word->text, part->range);
    bool is_variable = shell_name_length(parameter->name) > 0;
    struct shell_variable *variable = is_variable ? shell_variable(walker, bytes_of(parameter->name)) : NULL;
    bool is_plain = !parameter->prefix && !parameter->subscript && !parameter->operand;
    bool is_list = string_is(parameter->name, "@") || parameter->prefix == '!' ||
                   (parameter->subscript && starts_with(shell_word_spelling(parameter->subscript), "@"));
    const struct shell_word *fallback = strpbrk(parameter->operation, "-=+") ? parameter->operand : NULL;
    struct shell_value value = {0};

    if (variable)
        value = guess_variable(fields, variable, span);
    else if (isdigit((unsigned char)*parameter->name) || string_in(parameter->name, WORDS("@", "*")))
        value = guess_argument(fields, parameter->name, span);
    value.span = span;
    value.is_uncertain = !is_plain || !variable ||
                         !shell_variable_is_certain(walker, fields->expansion->site.setting, variable);
    value.may_be_text =
        value.is_uncertain && ((variable && !(*variable->facts & FACT_SET) && !parameter->prefix) ||
                               !shell_parameter_is_number(walker, word, parameter));
    if (parameter->prefix || (parameter->operand && !fallback && !strchr(parameter->operation, '?')))
        value.text = (struct placed_text){0};
    if (fallback &&
        (strchr(parameter->operation, '+') || value.text.length == 0 || shell_value_is_only_gaps(&value))) {
        struct shell_value operand = shell_expand_whole(fields->expansion, fallback);

        value.text = operand.text;
        value.flow = data_flow_join(walker->arena, value.flow, operand.flow);
    }
    /* Its operand may hold a list. */
    is_list = is_list || (fallback && memchr(word->text->data + part->range.start, '@',
                                             part->range.end - part->range.start));
    add_result(fields, value, part->is_quoted, is_list);
}

static void add_substitution(struct fields *fields, const struct shell_word *word,
                             const struct shell_part *part)
{
    const struct shell_substitution *found = shell_substitution_of(&fields->expansion->site, part);
    struct shell_value result = {.is_uncertain = true, .may_be_text = true};

    if (!found)
        return;
    *ARENA_APPEND(fields->walker->arena, &fields->field.substitutions) = found;
    if (found->kind == PART_OUTPUT)
        result.text = found->stream->content.text;
    while (result.text.length > 0 && result.text.data[result.text.length - 1] == '\n')
        result.text.length--;
    result.span = placed_text_locate(word->text, part->range);
    result.flow = found->kind == PART_WRITE_PIPE ? NULL : found->stream->content.flow;
    add_result(fields, result, part->is_quoted || found->kind != PART_OUTPUT, false);
}

static void add_array(struct fields *fields, const struct shell_part *part)
{
    struct shell_values elements = {0};

    for (const struct shell_word *element = part->inner; element; element = element->next)
        shell_expand(fields->expansion, element, &elements);

    struct shell_value joined = shell_values_join(fields->walker, elements, SHELL_ELEMENT_BREAK);
    shell_value_doubt(&joined, 0);
    shell_value_append(fields->walker, &fields->field, &joined);
}

static void add_subscript(struct fields *fields, const struct shell_word *word, const struct shell_part *part)
{
    struct shell_value *field = &fields->field;
    size_t start = field->text.length;

    fields->has_field = true;
    if (!word->is_assignment) {
        placed_text_copy(fields->walker->arena, &field->text, word->text, part->range);
        mark_glob(fields, start);
        return;
    }
    placed_text_insert(fields->walker->arena, &field->text, bytes_of("[" SHELL_GAP "]"),
                       placed_text_locate(word->text, part->range));
    shell_value_doubt(field, start + 1);
}

static void add_part(struct fields *fields, const struct shell_word *word, const struct shell_part *part)
{
    struct placed_text *text = &fields->field.text;
    size_t start = text->length;

    switch (part->kind) {
    case PART_TEXT:
    case PART_BRACE:
    case PART_WEAK_QUOTES:
        placed_text_copy(fields->walker->arena, text, word->text, part->range);
        finish_literal(fields, start, part->is_quoted);
        break;
    case PART_ESCAPED:
        shell_unescape(fields->walker->arena, text, word->text, part->range, ESCAPES_QUOTED);
        finish_literal(fields, start, true);
        break;
    case PART_PARAMETER:
        add_parameter(fields, word, part);
        break;
    case PART_ARITHMETIC:
        add_result(
            fields,
            (struct shell_value){.is_uncertain = true, .span = placed_text_locate(word->text, part->range)},
            part->is_quoted, false);
        break;
    case PART_SUBSCRIPT:
        add_subscript(fields, word, part);
        break;
    case PART_ARRAY:
        add_array(fields, part);
        break;
    case PART_OUTPUT:
    case PART_READ_PIPE:
    case PART_WRITE_PIPE:
    case PART_BACKTICKS:
        add_substitution(fields, word, part);
        break;
    }
}

/* Recursion is bounded by the parser's limit on nesting. */
static void add_parts(struct fields *fields, const struct shell_word *word)
{
    FOR_EACH (part, word->parts)
        if (shell_spend(fields->walker->work, sizeof(struct text_piece)))
            add_part(fields, word, part);
}

struct shell_value shell_expand_whole(struct shell_expansion *expansion, const struct shell_word *word)
{
    struct fields fields = {expansion, expansion->site.walker, word, .out = NULL};

    add_parts(&fields, word);
    fields.field.word = word;
    fields.field.span = shell_word_span(word);
    return fields.field;
}

/* A guess that comes to no argument at all leaves a gap. */
static void end_word(struct fields *fields, size_t earlier_count)
{
    if (!fields->has_field && fields->field.is_uncertain && fields->out->count == earlier_count) {
        placed_text_insert(fields->walker->arena, &fields->field.text, bytes_of(SHELL_GAP),
                           shell_word_span(fields->word));
        fields->has_field = true;
    }
    end_field(fields);
    fields->field = (struct shell_value){0};
}

static void expand_braces(struct fields *fields)
{
    const struct shell_word *word = fields->word;
    struct brace_expansion braces = shell_expand_braces(fields->walker, word);

    if (braces.makes_syntax)
        shell_note_unknown(fields->walker, shell_word_span(word));
    FOR_EACH (pieces, braces.words) {
        size_t earlier_count = fields->out->count;

        fields->field.is_uncertain = fields->field.may_split = fields->field.may_be_text =
            braces.has_more_text || braces.makes_syntax;
        FOR_EACH (piece, *pieces) {
            fields->has_field = fields->has_field || piece->term;
            if (piece->term)
                placed_text_insert(fields->walker->arena, &fields->field.text, bytes_of(piece->term),
                                   placed_text_locate(word->text, piece->part->range));
            else if (shell_spend(fields->walker->work, sizeof(struct text_piece)))
                add_part(fields, word, piece->part);
        }
        end_word(fields, earlier_count);
    }
    if (braces.is_cut_short && (!braces.has_more_text || braces.words.count == 0)) {
        fields->field =
            (struct shell_value){.is_uncertain = true,
                                 .may_split = true,
                                 .may_be_text = braces.has_more_text || word->parts.count > SEQUENCE_PARTS};
        end_word(fields, fields->out->count);
    }
}

void shell_expand(struct shell_expansion *expansion, const struct shell_word *word, struct shell_values *out)
{
    struct fields fields = {expansion, expansion->site.walker, word, .out = out};
    size_t earlier_count = out->count;
    bool has_braces = false;

    FOR_EACH (part, word->parts)
        has_braces = has_braces || (part->kind == PART_BRACE && word->text->data[part->range.start] == '{');
    if (has_braces) {
        expand_braces(&fields);
    } else if (word->is_assignment) {
        struct shell_value whole = shell_expand_whole(expansion, word);

        *ARENA_APPEND(fields.walker->arena, out) = whole;
    } else {
        add_parts(&fields, word);
        end_word(&fields, earlier_count);
    }
}
