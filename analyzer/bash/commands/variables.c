#include "analyzer/bash/commands/variables.h"

#include <ctype.h>
#include <sys/param.h>

#include "analyzer/globs.h"

#define DIGITS "0123456789"

enum {
    MAX_EXTENDED_LENGTH = 2048 /* past it, the guess after += is only what was added */
};

/* These choose what a name runs, or hold code that a shell or the dynamic loader runs. */
static const char *const steering_names[] = {"PATH",
                                             "SHELL",
                                             "ENV",
                                             "BASH_ENV",
                                             "BASH_CMDS",
                                             "BASH_ALIASES",
                                             "BASH_FUNC_*",
                                             "BASHOPTS",
                                             "SHELLOPTS",
                                             "EXECIGNORE",
                                             "PS0",
                                             "PS4",
                                             "LD_PRELOAD",
                                             "LD_AUDIT",
                                             "GCONV_PATH",
                                             "TEXTDOMAIN",
                                             "LOCPATH",
                                             "BASH_COMPAT",
                                             "PROMPT_COMMAND",
                                             "LD_LIBRARY_PATH",
                                             "POSIXLY_CORRECT",
                                             "BASH_XTRACEFD",
                                             NULL};
/* Bash keeps a number in each, and takes what is assigned to some for arithmetic. */
static const char *const number_names[] = {
    "RANDOM", "SRANDOM",      "SECONDS",    "LINENO",  "OPTIND",  "UID",   "EUID",
    "PPID",   "EPOCHSECONDS", "PIPESTATUS", "BASHPID", "HISTCMD", "SHLVL", NULL};
/* Bash sets these itself, or ignores what is assigned to them. */
static const char *const own_names[] = {"_",        "BASH*",  "COMP*",   "COPROC*", "EPOCH*",  "READLINE*",
                                        "PWD",      "OLDPWD", "REPLY",   "OPTARG",  "MAPFILE", "FUNCNAME",
                                        "DIRSTACK", "GROUPS", "COLUMNS", "LINES",   "*_PID",   NULL};

size_t shell_name_length(const char *text)
{
    size_t length = 0;

    while (isalpha((unsigned char)text[length]) || text[length] == '_' ||
           (length > 0 && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

struct shell_variable *shell_variable(struct shell_walker *walker, struct bytes name)
{
    static const char key;
    const char *interned = interner_add(&walker->unit->strings, name);
    void **slot = pair_map_slot(&walker->table, &key, interned);

    if (*slot)
        return *slot;

    struct shell_variable *variable = *slot = ARENA_NEW(walker->arena, struct shell_variable);
    void **facts = pair_map_slot(&walker->unit->pairs, &key, interned);
    if (!*facts)
        *facts = ARENA_NEW(walker->unit->arena, unsigned);
    walker->work->done += sizeof(*variable);
    variable->name = interned;
    variable->facts = *facts;
    if (string_in(interned, number_names))
        *variable->facts |= FACT_SET | FACT_CHANGES;
    else if (glob_matches_any(own_names, name))
        *variable->facts |= FACT_SET | FACT_CHANGES | FACT_TEXT | FACT_ARRAY;
    return variable;
}

bool shell_variable_lacks(struct shell_walker *walker, struct shell_variable *variable, enum shell_fact fact)
{
    if ((*variable->facts | walker->common_facts) & fact)
        return false;
    variable->relied_facts |= fact;
    walker->relied_facts |= fact;
    return true;
}

void shell_variable_add_facts(struct shell_walker *walker, struct shell_variable *variable, unsigned facts)
{
    *variable->facts |= facts;
    walker->is_stale = walker->is_stale || (variable->relied_facts & facts);
}

void shell_note_unknown_here(struct shell_walker *walker, struct span span)
{
    shell_note_unknown(walker, span);
    walker->common_facts |= FACT_CHANGES;
    walker->is_stale = walker->is_stale || (walker->relied_facts & FACT_CHANGES);
}

bool shell_variable_is_certain(struct shell_walker *walker, const struct shell_setting *setting,
                               struct shell_variable *variable)
{
    return shell_region_holds(variable->region, setting) &&
           shell_variable_lacks(walker, variable, FACT_CHANGES);
}

bool shell_may_be_function(struct shell_walker *walker, const char *name)
{
    return !shell_variable_lacks(walker, shell_variable(walker, bytes_of(name)), FACT_FUNCTION);
}

/* One in capitals that the block has not set yet may come from the environment. */
bool shell_variable_is_number(struct shell_walker *walker, struct shell_variable *variable)
{
    bool is_inherited = variable->guess_count == 0 &&
                        !strpbrk(variable->name, "abcdefghijklmnopqrstuvwxyz") &&
                        !string_in(variable->name, number_names);

    return !is_inherited && shell_variable_lacks(walker, variable, FACT_TEXT);
}

static bool is_number(const struct shell_value *value)
{
    return !value->may_be_text &&
           strspn(shell_value_text(value), DIGITS "-" SHELL_GAP SHELL_ELEMENT_BREAK) == value->text.length;
}

static bool is_same_text(const struct shell_value *first, const struct shell_value *second)
{
    return bytes_equal(placed_text_bytes(&first->text), placed_text_bytes(&second->text));
}

static void add_guess(struct shell_walker *walker, struct shell_variable *variable,
                      const struct shell_value *value)
{
    struct shell_value *copy = ARENA_NEW(walker->arena, struct shell_value);
    size_t kept = 0;

    *copy = *value;
    while (kept < MIN(variable->guess_count, SHELL_MAX_GUESSES - 1) &&
           !is_same_text(variable->guesses[kept], value))
        kept++;
    variable->guess_count = MAX(variable->guess_count, kept + 1);
    for (; kept > 0; kept--)
        variable->guesses[kept] = variable->guesses[kept - 1];
    variable->guesses[0] = copy;
}

void shell_variable_set(struct shell_walker *walker, struct shell_variable *variable,
                        struct shell_value value, const struct shell_region *region)
{
    if (!shell_spend(walker->work, sizeof(value) + value.text.length))
        return;

    bool changes = value.is_uncertain || strchr(shell_value_text(&value), '~') ||
                   (variable->guess_count > 0 && !is_same_text(variable->guesses[0], &value));
    bool is_text = !is_number(&value);

    if (glob_matches_any(steering_names, bytes_of(variable->name)) ||
        (is_text && string_in(variable->name, number_names)))
        shell_note_unknown(walker, value.span);
    shell_variable_add_facts(walker, variable,
                             FACT_SET | (changes ? FACT_CHANGES : 0U) | (is_text ? FACT_TEXT : 0U));
    data_flow_connect(walker->arena, value.flow, &variable->flow);
    add_guess(walker, variable, &value);
    if (region &&
        (!variable->region || variable->region->has_ended || variable->region->shell != region->shell))
        variable->region = region;
}

static bool has_part(const struct shell_word *word, enum shell_part_kind kind)
{
    if (word)
        FOR_EACH (part, word->parts)
            if (part->kind == kind)
                return true;
    return false;
}

/* Sets *end to where the name and its subscript end. A subscript is arithmetic, which can run commands. */
static struct shell_variable *read_target(struct shell_walker *walker, const struct shell_value *value,
                                          size_t *end)
{
    const char *text = shell_value_text(value);
    size_t length = shell_name_length(text);
    bool is_element = text[length] == '[';
    bool is_sure = shell_value_starts_surely(value, length + 1);

    *end = length;
    if (is_element) {
        *end += 1 + strspn(text + length + 1, has_part(value->word, PART_SUBSCRIPT) ? SHELL_GAP : DIGITS "@");
        is_sure = text[(*end)++] == ']' &&
                  (has_part(value->word, PART_SUBSCRIPT) || shell_value_starts_surely(value, *end + 1));
        *end = MIN(*end, value->text.length);
    }
    if (!is_sure)
        shell_note_unknown_here(walker, value->span);
    if (length == 0)
        return NULL;

    struct shell_variable *variable = shell_variable(walker, (struct bytes){text, length});
    if (is_element || has_part(value->word, PART_ARRAY))
        shell_variable_add_facts(walker, variable, FACT_ARRAY | FACT_CHANGES);
    return variable;
}

struct shell_variable *shell_variable_named(struct shell_walker *walker, const struct shell_value *name)
{
    size_t end;

    return read_target(walker, name, &end);
}

struct shell_variable *shell_assign(struct shell_walker *walker, const struct shell_value *assignment,
                                    const struct shell_region *region)
{
    size_t end;
    struct shell_variable *variable = read_target(walker, assignment, &end);
    const char *text = shell_value_text(assignment);
    const char *equals = strchr(text + end, '=');

    if (!variable || !equals)
        return variable;

    struct shell_value value = shell_value_slice(
        walker, assignment, span_between((size_t)(equals + 1 - text), assignment->text.length));
    if (equals[-1] == '+')
        shell_value_doubt(&value, 0);
    if (equals[-1] == '+' && variable->guess_count > 0 &&
        variable->guesses[0]->text.length < MAX_EXTENDED_LENGTH) {
        struct shell_value both[] = {*variable->guesses[0], value};

        value = shell_values_join(walker, (struct shell_values){both, COUNT_OF(both)},
                                  has_part(assignment->word, PART_ARRAY) ? SHELL_ELEMENT_BREAK : "");
        value.span = assignment->span;
    }
    shell_variable_set(walker, variable, value, region);
    return variable;
}
