#include "analyzer/rules/shell/shell_pattern.h"

#include <ctype.h>
#include <stdlib.h>

#include "analyzer/bash/syntax/escapes.h"
#include "analyzer/bash/syntax/script.h"
#include "analyzer/compare.h"
#include "analyzer/globs.h"
#include "analyzer/rules/pattern/pattern.h"

#define METAVARIABLE_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    MAX_PATTERN_SIZE = 4096
};

static int compile_list(struct shell_pattern *pattern, const struct shell_command *first, struct error *err);

static bool is_metavariable_name(const char *name)
{
    return *name && !isdigit((unsigned char)*name) && !name[strspn(name, METAVARIABLE_BYTES)];
}

static void add_piece(struct shell_pattern *pattern, struct word_pattern *out, enum word_piece_kind kind,
                      const char *text)
{
    struct word_piece *last = out->pieces.count > 0 ? &out->pieces.items[out->pieces.count - 1] : NULL;

    if (kind == PIECE_TEXT && last && last->kind == PIECE_TEXT)
        last->text = bytes_of(arena_printf(&pattern->arena, "%s%s", last->text.data, text));
    else if (*text)
        *ARENA_APPEND(&pattern->arena, &out->pieces) = (struct word_piece){kind, bytes_of(text)};
}

static int add_part(struct shell_pattern *pattern, const struct shell_word *word,
                    const struct shell_part *part, struct word_pattern *out, struct error *err)
{
    const struct shell_parameter *parameter = part->parameter;
    struct bytes spelling = arena_copy(&pattern->arena, shell_text_in(word->text, part->range));
    struct placed_text text = {0};

    if (part->kind == PART_TEXT || part->kind == PART_BRACE) {
        add_piece(pattern, out, PIECE_TEXT, spelling.data);
    } else if (part->kind == PART_ESCAPED) {
        shell_unescape(&pattern->arena, &text, word->text, part->range, ESCAPES_QUOTED);
        add_piece(pattern, out, PIECE_TEXT, placed_text_bytes(&text).data);
    } else if (parameter && !parameter->has_braces && is_metavariable_name(parameter->name)) {
        add_piece(pattern, out, PIECE_METAVARIABLE, spelling.data);
    } else if (parameter && !parameter->prefix && !parameter->subscript && !parameter->operand) {
        add_piece(pattern, out, PIECE_VARIABLE, parameter->name);
    } else if (part->kind >= PART_OUTPUT && part->kind <= PART_WRITE_PIPE && !out->substitution) {
        out->kind = WORD_PATTERN_SUBSTITUTION;
        out->substitution = part;
        return compile_list(pattern, part->commands, err);
    } else {
        return error_set(
            err, "a word of a pattern can have text, metavariables, ${NAME} or one $(...), but not %s",
            spelling.data);
    }
    return 0;
}

/* NAME=... and --option="..." take any value. Elsewhere in a word, as in ./..., the dots are text. */
static void open_value(struct shell_pattern *pattern, struct word_pattern *word)
{
    struct word_piece *last = word->pieces.count > 0 ? &word->pieces.items[word->pieces.count - 1] : NULL;

    if (!last || last->kind != PIECE_TEXT || !glob_matches("*=" ELLIPSIS, last->text))
        return;
    last->text =
        arena_copy(&pattern->arena, (struct bytes){last->text.data, last->text.length - strlen(ELLIPSIS)});
    add_piece(pattern, word, PIECE_METAVARIABLE, METAVARIABLE_ANY);
}

static int compile_word(struct shell_pattern *pattern, const struct shell_word *word, struct error *err)
{
    struct word_pattern *out = ARENA_NEW(&pattern->arena, struct word_pattern);
    struct bytes spelling = arena_copy(&pattern->arena, shell_word_spelling(word));
    bool is_named_run =
        starts_with(spelling, "$" ELLIPSIS) && is_metavariable_name(spelling.data + strlen("$" ELLIPSIS));

    *pair_map_slot(&pattern->words, word, NULL) = out;
    if (is_named_run || string_is(spelling.data, ELLIPSIS)) {
        *out = (struct word_pattern){WORD_PATTERN_RUN, .name = is_named_run ? spelling.data : NULL};
        return 0;
    }
    if (string_is(spelling.data, "\"" ELLIPSIS "\"")) {
        add_piece(pattern, out, PIECE_METAVARIABLE, METAVARIABLE_ANY);
        return 0;
    }
    if (starts_with(spelling, "\"=~/") || starts_with(spelling, "'=~/")) {
        out->kind = WORD_PATTERN_REGEX;
        out->regex = *ARENA_APPEND(&pattern->arena, &pattern->regexes) = pattern_compile_string_regex(
            arena_copy(&pattern->arena, (struct bytes){spelling.data + 1, spelling.length - 2}), err);
        return out->regex ? 0 : -1;
    }
    FOR_EACH (part, word->parts)
        if (add_part(pattern, word, part, out, err) < 0)
            return -1;
    if (out->substitution && out->pieces.count > 0)
        return error_set(err, "make the substitution in %s a word of its own", spelling.data);
    open_value(pattern, out);
    return 0;
}

static int compile_words(struct shell_pattern *pattern, struct shell_words words, struct error *err)
{
    FOR_EACH (word, words)
        if (compile_word(pattern, *word, err) < 0)
            return -1;
    return 0;
}

static int compile_command(struct shell_pattern *pattern, const struct shell_command *command,
                           struct error *err)
{
    if (command->kind == SHELL_ARITHMETIC || command->kind == SHELL_COUNTING_FOR)
        return error_set(err, "a pattern cannot have arithmetic; use \"pattern-regex\"");
    if (compile_words(pattern, command->words, err) < 0 ||
        compile_words(pattern, command->assignments, err) < 0 ||
        (command->function && compile_word(pattern, command->function, err) < 0))
        return -1;
    FOR_EACH (redirect, command->redirects) {
        if ((*redirect)->kind == REDIRECT_DOCUMENT)
            return error_set(err, "write <<< $TEXT, which matches a here-document too");
        if (compile_word(pattern, (*redirect)->target, err) < 0)
            return -1;
    }
    FOR_EACH (body, command->bodies)
        if (compile_list(pattern, *body, err) < 0)
            return -1;

    const char *name = command->kind == SHELL_SIMPLE && command->words.count > 0
                           ? word_pattern_text(shell_pattern_word(pattern, command->words.items[0]))
                           : NULL;
    if (name && !strpbrk(name, "./"))
        *ARENA_APPEND(&pattern->arena, &pattern->names) = name;
    return 0;
}

/* Recursion is bounded by the parser's limit on nesting. */
static int compile_list(struct shell_pattern *pattern, const struct shell_command *first, struct error *err)
{
    for (const struct shell_command *command = first; command; command = command->next)
        if (compile_command(pattern, command, err) < 0)
            return -1;
    return 0;
}

static int parse(struct shell_pattern *pattern, struct shell_grammar *grammar, struct bytes text,
                 struct error *err)
{
    struct unit unit = {.arena = &pattern->arena, .budget = &(struct budget){0}};
    struct shell_work work = shell_work_for(&unit, text.length);
    struct placed_text *source = ARENA_NEW(&pattern->arena, struct placed_text);
    struct shell_reader reader = {&work, &pattern->arena, grammar, source, text.length, .is_pattern = true};
    struct shell_command *first;

    if (text.length > MAX_PATTERN_SIZE || memchr(text.data, '\0', text.length))
        return error_set(err, "a pattern on shell may have %d bytes, and no NUL", MAX_PATTERN_SIZE);
    placed_text_add(&pattern->arena, source, text, 0);
    if (shell_parse(&reader, &first) < 0)
        return error_set(err, "this is not valid shell: %s",
                         unit.fault ? unit.fault_cause.message : reader.error.message);
    pattern->first = first;
    return first ? compile_list(pattern, first, err) : error_set(err, "this pattern is empty");
}

struct shell_pattern *shell_pattern_new(struct shell_grammar *grammar, struct bytes text, struct error *err)
{
    struct shell_pattern *pattern = xcalloc(1, sizeof(*pattern));

    pattern->words.arena = &pattern->arena;
    if (parse(pattern, grammar, text, err) == 0)
        return pattern;
    shell_pattern_delete(pattern);
    return NULL;
}

void shell_pattern_delete(struct shell_pattern *pattern)
{
    if (!pattern)
        return;
    FOR_EACH (regex, pattern->regexes)
        regex_delete(*regex);
    arena_release(&pattern->arena);
    free(pattern);
}
