#include "analyzer/bash/syntax/script.h"

#include "analyzer/bash/syntax/clauses.h"
#include "analyzer/bash/syntax/grammar.h"
#include "analyzer/bash/syntax/words.h"
#include "analyzer/compare.h"

enum {
    COMMAND_WORK = 4 * SHELL_ITEM_WORK /* with its share of the grammar's tree */
};

/* The part of a compound command that is being read. */
enum section {
    IN_NOTHING,
    IN_GROUP,
    IN_SUBSHELL,
    IN_IF_CONDITION,
    IN_THEN,
    IN_ELSE,
    IN_LOOP_CONDITION,
    IN_LOOP,
    IN_BRACED_LOOP,
    IN_CASE,
};

/* For each section, the word that is missing if the text ends there. */
static const char *const endings[] = {[IN_GROUP] = "}",   [IN_SUBSHELL] = ")",    [IN_IF_CONDITION] = "then",
                                      [IN_THEN] = "fi",   [IN_ELSE] = "fi",       [IN_LOOP_CONDITION] = "do",
                                      [IN_LOOP] = "done", [IN_BRACED_LOOP] = "}", [IN_CASE] = "esac"};

static const struct opener {
    const char *word;
    const char *rendering;
    enum shell_command_kind kind;
    enum section section;
    bool is_extension;
} openers[] = {
    {"{", "{\n", SHELL_GROUP, IN_GROUP, false},
    {"if", "if ", SHELL_IF, IN_IF_CONDITION, false},
    {"while", "while ", SHELL_WHILE, IN_LOOP_CONDITION, false},
    {"until", "while ", SHELL_UNTIL, IN_LOOP_CONDITION, false},
    {"for", "for v; do ", SHELL_FOR, IN_LOOP, false},
    {"select", "for v; do ", SHELL_FOR, IN_LOOP, true},
    {"case", "case 'w' in\n", SHELL_CASE, IN_CASE, false},
};
static const struct opener subshell_opener = {"(", "( ", SHELL_SUBSHELL, IN_SUBSHELL, false};

/* The words that end a section. One with no rows that fit is misplaced. */
static const struct transition {
    const char *word;
    const char *rendering;
    enum section from;
    enum section to;
} transitions[] = {
    {"then", "then ", IN_IF_CONDITION, IN_THEN},
    {"elif", "elif ", IN_THEN, IN_IF_CONDITION},
    {"else", "else ", IN_THEN, IN_ELSE},
    {"fi", "fi", IN_THEN, IN_NOTHING},
    {"fi", "fi", IN_ELSE, IN_NOTHING},
    {"do", "do ", IN_LOOP_CONDITION, IN_LOOP},
    {"done", "done", IN_LOOP, IN_NOTHING},
    {"}", "done", IN_BRACED_LOOP, IN_NOTHING},
    {"}", "}", IN_GROUP, IN_NOTHING},
    {"esac", ";;\nesac", IN_CASE, IN_NOTHING},
    {")", ")", IN_SUBSHELL, IN_NOTHING},
};

/*
 * Each before those that it starts with. The grammar reads a | b | c && d as a | (b | c && d). So all are
 * rendered alike, and each command keeps the one that follows it.
 */
static const struct {
    const char *text;
    enum shell_joint joint;
    bool needs_command;
} joints[] = {
    {"&&", JOINT_AND, true}, {"||", JOINT_OR, true},         {"|&", JOINT_PIPE_ALL, true},
    {"|", JOINT_PIPE, true}, {"&", JOINT_BACKGROUND, false}, {";", JOINT_SEQUENCE, false},
};

struct open_section {
    struct shell_command *command;
    enum section section;
    struct open_section *outer;
};

struct script {
    struct shell_reader *reader;
    struct shell_rendering rendering;
    struct pending_documents pending;
    struct open_section *open;
    struct shell_command *ended; /* the command just read, until an operator or a line end follows */
    bool needs_command;
    bool follows_pipe;
};

static void render(struct script *script, const char *text)
{
    buffer_append_string(&script->rendering.text, text);
}

static void add_command(struct script *script, struct shell_command *command, const char *rendering)
{
    *ARENA_APPEND(script->reader->arena, &script->rendering.commands) =
        (struct rendered_command){command, script->rendering.text.length};
    render(script, rendering);
}

static void end_statement(struct script *script, enum shell_joint joint)
{
    if (!script->ended)
        return;
    script->ended->joint = joint;
    script->ended = NULL;
    render(script, ";\n");
}

/* Reads the redirections that follow a compound command. */
static int end_command(struct script *script, struct shell_command *command)
{
    int found;

    command->range.end = (uint32_t)script->reader->at;
    script->ended = command;
    script->needs_command = false;
    do
        shell_skip_blanks(script->reader);
    while ((found = shell_read_redirect(script->reader, command, &script->pending)) > 0);
    return found;
}

static int close_section(struct script *script)
{
    struct shell_command *command = script->open->command;

    script->open = script->open->outer;
    shell_leave(script->reader->work);
    return end_command(script, command);
}

/* After `in` or ;;. */
static int read_branch(struct script *script)
{
    if (shell_skip_lines(script->reader, &script->pending) < 0)
        return -1;
    if (shell_accept_word(script->reader, "esac")) {
        render(script, "esac");
        return close_section(script);
    }
    render(script, "'w') ");
    script->needs_command = false;
    return shell_read_case_patterns(script->reader, script->open->command);
}

static int open_section(struct script *script, struct shell_command *command, const struct opener *opener)
{
    struct shell_reader *reader = script->reader;
    struct open_section *open = ARENA_NEW(reader->arena, struct open_section);

    if (!shell_reader_enter(reader))
        return -1;
    *open = (struct open_section){command, opener->section, script->open};
    script->open = open;
    script->needs_command = true;
    command->kind = opener->kind;
    add_command(script, command, opener->rendering);
    if (opener->kind == SHELL_CASE)
        return shell_read_case_head(reader, command, &script->pending) < 0 ? -1 : read_branch(script);
    if (opener->kind != SHELL_FOR)
        return 0;
    if (shell_read_for_head(reader, command, &script->pending) < 0)
        return -1;
    if (shell_accept_word(reader, "{"))
        open->section = IN_BRACED_LOOP;
    else if (!shell_accept_word(reader, "do"))
        return shell_unexpected(reader);
    return 0;
}

static bool accept_reserved(struct shell_reader *reader, const char *word, bool is_extension)
{
    if ((is_extension && reader->is_posix) || !shell_accept_word(reader, word))
        return false;
    reader->uses_extensions = reader->uses_extensions || is_extension;
    return true;
}

/* Returns 1, 0 if none starts here, or -1. */
static int read_compound(struct script *script, struct shell_command *command)
{
    struct shell_reader *reader = script->reader;
    size_t start = reader->at;
    struct shell_word *word = NULL;

    if (shell_accept_extension(reader, "((") && shell_read_arithmetic(reader, &word) < 0)
        return -1;
    reader->at = word ? reader->at : start;
    if (word || accept_reserved(reader, "[[", true)) {
        command->kind = word ? SHELL_ARITHMETIC : SHELL_TEST;
        if (word)
            *ARENA_APPEND(reader->arena, &command->words) = word;
        else if (shell_read_test(reader, command, &script->pending) < 0)
            return -1;
        add_command(script, command, "w");
        return end_command(script, command) < 0 ? -1 : 1;
    }
    if (shell_accept(reader, "("))
        return open_section(script, command, &subshell_opener) < 0 ? -1 : 1;
    for (const struct opener *opener = openers; opener < openers + COUNT_OF(openers); opener++)
        if (accept_reserved(reader, opener->word, opener->is_extension))
            return open_section(script, command, opener) < 0 ? -1 : 1;
    return 0;
}

static bool accept_empty_parentheses(struct shell_reader *reader)
{
    size_t start = reader->at;

    shell_skip_blanks(reader);
    if (shell_accept(reader, "(")) {
        shell_skip_blanks(reader);
        if (shell_accept(reader, ")"))
            return true;
    }
    reader->at = start;
    return false;
}

static int read_function_body(struct script *script, struct shell_command *command,
                              const struct shell_word *name)
{
    *command = (struct shell_command){.text = command->text, .range = command->range, .function = name};
    if (shell_skip_lines(script->reader, &script->pending) < 0)
        return -1;

    int found = read_compound(script, command);
    return found == 0 ? shell_unexpected(script->reader) : found;
}

/* After `coproc`. A word is its name only if a compound command follows. Returns as read_compound does. */
static int read_coprocess(struct script *script, struct shell_command *command)
{
    struct shell_reader *reader = script->reader;

    command->coprocess = "COPROC";
    shell_skip_blanks(reader);

    size_t start = reader->at;
    int found = read_compound(script, command);
    const char *name = found == 0 ? shell_read_name(reader, false) : "";
    if (*name && !shell_is_at_word(reader)) {
        shell_skip_blanks(reader);
        if ((found = read_compound(script, command)) != 0)
            command->coprocess = name;
    }
    reader->at = found == 0 ? start : reader->at;
    return found;
}

/* With an option other than -p, it is the program of that name. */
static bool accept_time(struct shell_reader *reader)
{
    size_t start = reader->at;

    if (!accept_reserved(reader, "time", true))
        return false;
    shell_skip_blanks(reader);
    shell_accept_word(reader, "-p");
    shell_skip_blanks(reader);
    if (shell_accept_word(reader, "--") || shell_peek(reader) != '-')
        return true;
    reader->at = start;
    return false;
}

/* Reads `!` and `time`, and returns whether there was one. */
static bool read_prefixes(struct script *script, struct shell_command *command)
{
    struct shell_reader *reader = script->reader;
    bool has_prefix = false;

    for (; !script->follows_pipe; has_prefix = true, shell_skip_blanks(reader)) {
        if (shell_accept_word(reader, "!"))
            command->is_negated = !command->is_negated;
        else if (!accept_time(reader))
            break;
    }
    return has_prefix;
}

static bool is_at_misplaced_word(struct shell_reader *reader)
{
    size_t start = reader->at;
    bool is_found = shell_accept_word(reader, "in") || shell_accept_word(reader, "!") ||
                    accept_reserved(reader, "]]", true);

    for (size_t i = 0; i < COUNT_OF(transitions) && !is_found; i++)
        is_found = shell_accept_word(reader, transitions[i].word);
    reader->at = start;
    return is_found;
}

static int read_command(struct script *script)
{
    struct shell_reader *reader = script->reader;
    struct shell_command *command = ARENA_NEW(reader->arena, struct shell_command);
    struct shell_word *name;
    bool has_prefix = read_prefixes(script, command);
    size_t start = reader->at;

    script->follows_pipe = false;
    command->text = reader->text;
    command->range = span_between(start, start);
    if (!shell_spend(reader->work, COMMAND_WORK))
        return -1;
    if (accept_reserved(reader, "function", true)) {
        shell_skip_blanks(reader);
        if (shell_read_word(reader, WORD_ARGUMENT, &name) < 0)
            return -1;
        accept_empty_parentheses(reader);
        return read_function_body(script, command, name);
    }
    int found = (accept_reserved(reader, "coproc", true) ? read_coprocess : read_compound)(script, command);
    if (found != 0)
        return found;
    if (is_at_misplaced_word(reader))
        return shell_unexpected(reader);
    if (shell_read_simple(reader, command, &script->pending) < 0)
        return -1;
    if (command->range.end == start && !(has_prefix && strchr(";\n", shell_peek(reader))))
        return shell_unexpected(reader);
    if (command->words.count == 1 && command->assignments.count + command->redirects.count == 0 &&
        accept_empty_parentheses(reader))
        return read_function_body(script, command, command->words.items[0]);
    add_command(script, command, "w");
    script->ended = command;
    script->needs_command = false;
    return 0;
}

/* Each of these three returns 1 if what it reads came next, else 0; or -1. */

static int read_transition(struct script *script)
{
    struct shell_reader *reader = script->reader;

    for (const struct transition *row = transitions; row < transitions + COUNT_OF(transitions); row++) {
        if (!script->open || row->from != script->open->section || script->needs_command ||
            !(row->from == IN_SUBSHELL ? shell_accept : shell_accept_word)(reader, row->word))
            continue;
        end_statement(script, JOINT_SEQUENCE);
        render(script, row->rendering);
        script->open->section = row->to;
        script->needs_command = true;
        return row->to == IN_NOTHING && close_section(script) < 0 ? -1 : 1;
    }
    return 0;
}

static int read_branch_end(struct script *script)
{
    struct shell_reader *reader = script->reader;

    if (!shell_is_next(reader, ";;") && !shell_is_next(reader, ";&"))
        return 0;
    if (!script->open || script->open->section != IN_CASE || script->needs_command)
        return shell_unexpected(reader);
    if (!shell_accept(reader, ";;&") && !shell_accept(reader, ";;"))
        shell_accept(reader, ";&");
    end_statement(script, JOINT_SEQUENCE);
    render(script, ";;\n");
    return read_branch(script) < 0 ? -1 : 1;
}

static int read_joint(struct script *script)
{
    for (size_t i = 0; script->ended && i < COUNT_OF(joints); i++) {
        if (!shell_accept(script->reader, joints[i].text))
            continue;
        end_statement(script, joints[i].joint);
        script->needs_command = joints[i].needs_command;
        script->follows_pipe = shell_joint_is_pipe(joints[i].joint);
        return 1;
    }
    return 0;
}

static int read_next(struct script *script)
{
    struct shell_reader *reader = script->reader;
    int found = shell_read_line_end(reader, &script->pending);

    if (found > 0) {
        end_statement(script, JOINT_LINE);
        if (!script->open && !script->needs_command && !script->pending.is_in_substitution)
            reader->complete_length = reader->at;
    }
    if (found != 0 || (found = read_branch_end(script)) != 0 || (found = read_joint(script)) != 0 ||
        (found = read_transition(script)) != 0)
        return found;
    return script->ended ? shell_unexpected(reader) : read_command(script);
}

static int read_all(struct script *script)
{
    struct shell_reader *reader = script->reader;
    bool is_in_substitution = script->pending.is_in_substitution;
    size_t start = reader->at;

    for (shell_skip_blanks(reader); shell_peek(reader); shell_skip_blanks(reader)) {
        if (is_in_substitution && !script->open && !script->needs_command && shell_accept(reader, ")"))
            return script->pending.list.count == 0
                       ? 0
                       : shell_error(reader, reader->at - 1, "put this ) after the end of the here-document");
        if (read_next(script) < 0)
            return -1;
    }
    if (script->open)
        return shell_error(reader, script->open->command->range.start, "the \"%s\" of this is missing",
                           endings[script->open->section]);
    if (is_in_substitution)
        return shell_error(reader, start - 1, "this parenthesis is never closed");
    return script->needs_command ? shell_unexpected(reader) : 0;
}

static int read_script(struct shell_reader *reader, bool is_in_substitution, struct shell_command **first)
{
    struct script script = {reader, .pending.is_in_substitution = is_in_substitution};
    unsigned depth = reader->work->depth;
    int result = read_all(&script);

    reader->work->depth = depth;
    end_statement(&script, JOINT_SEQUENCE);
    if (result == 0)
        result = shell_grammar_build(reader, &script.rendering, first);
    buffer_release(&script.rendering.text);
    return result;
}

static int read_substitution(struct shell_reader *reader, struct shell_command **first)
{
    return read_script(reader, true, first);
}

int shell_parse(struct shell_reader *reader, struct shell_command **first)
{
    reader->read_commands = read_substitution;
    *first = NULL;
    return read_script(reader, false, first);
}

int shell_parse_document(struct shell_reader *reader, struct shell_word **word)
{
    reader->read_commands = read_substitution;
    return shell_read_document(reader, word);
}
