#include "analyzer/bash/commands/walk.h"

#include "analyzer/bash/commands/invocation.h"
#include "analyzer/bash/commands/steps.h"
#include "analyzer/bash/commands/streams.h"
#include "analyzer/bash/commands/variables.h"
#include "analyzer/bash/syntax/clauses.h"

enum {
    TEST_OF_ONE_WORD = 3, /* [ word ] */
    TEST_OF_TWO_WORDS = 5 /* [ word = word ] */
};

/* A list on its way. */
struct list_walk {
    struct shell_walker *walker;
    const struct shell_command *next;
    struct shell_step **end;
    bool has_ended_line; /* with the latest statement */
};

static struct shell_step *walk_list(struct shell_walker *walker, const struct shell_setting *setting,
                                    const struct shell_command *first, bool is_script);

static void open_region(struct shell_walker *walker, struct shell_setting *setting)
{
    setting->region = shell_region_new(walker, setting);
}

/* Whether the command always succeeds, or with `outcome` false always fails. */
static bool always_gives(const struct shell_command *command, bool outcome)
{
    const struct shell_word *first = command->words.count > 0 ? command->words.items[0] : NULL;

    outcome = outcome != command->is_negated;
    if (!first)
        return false;
    if (command->kind == SHELL_ARITHMETIC || (command->kind == SHELL_TEST && command->words.count == 1))
        return outcome && shell_word_is_in(first, WORDS("1", " 1 ", "true"));
    if (command->words.count == TEST_OF_ONE_WORD && shell_word_is_in(first, WORDS("[")))
        return outcome && shell_word_is_in(command->words.items[1], WORDS("1", "true"));
    if (command->words.count == TEST_OF_TWO_WORDS && shell_word_is_in(first, WORDS("[")))
        return outcome && shell_word_is_in(command->words.items[2], WORDS("=", "==", "-eq")) &&
               bytes_equal(shell_word_spelling(command->words.items[1]),
                           shell_word_spelling(command->words.items[3]));
    return command->kind == SHELL_SIMPLE &&
           shell_word_is_in(first, outcome ? WORDS(":", "true", "/bin/true") : WORDS("false", "/bin/false"));
}

static bool list_always_gives(const struct shell_command *first, bool outcome)
{
    return first && !first->next && always_gives(first, outcome);
}

static bool is_endless(const struct shell_command *loop)
{
    if (loop->kind == SHELL_WHILE || loop->kind == SHELL_UNTIL)
        return list_always_gives(loop->bodies.items[0], loop->kind == SHELL_WHILE);
    if (loop->kind != SHELL_COUNTING_FOR)
        return false;

    struct bytes head = shell_word_spelling(loop->words.items[0]);
    const char *condition = memchr(head.data, ';', head.length);
    return condition && condition[1 + strspn(condition + 1, " 1")] == ';';
}

static bool may_skip_body(const struct shell_step *step, size_t index)
{
    const struct shell_command *syntax = step->syntax;

    if (syntax->kind == SHELL_GROUP || syntax->kind == SHELL_SUBSHELL)
        return false;
    if (syntax->kind == SHELL_IF)
        return index > 1 || (index == 1 && !list_always_gives(syntax->bodies.items[0], true));
    if (syntax->kind == SHELL_FOR)
        return step->words.count < 2 || step->words.items[1].is_uncertain;
    return !is_endless(syntax);
}

static struct shell_cycle start_cycle(const struct shell_walker *walker, const struct shell_setting *setting,
                                      const struct shell_command *body, struct shell_cycle *outer)
{
    return (struct shell_cycle){body,          setting->conditions, setting->forks, setting->backgrounds,
                                walker->exits, .outer = outer};
}

static void walk_bodies(struct shell_walker *walker, const struct shell_setting *setting,
                        struct shell_step *step)
{
    const struct shell_command *syntax = step->syntax;
    struct shell_cycle loop = start_cycle(walker, setting, syntax, setting->loop);

    for (size_t i = 0; i < syntax->bodies.count; i++) {
        struct shell_setting inner = *setting;

        open_region(walker, &inner);
        inner.conditions += may_skip_body(step, i);
        inner.forks += syntax->kind == SHELL_SUBSHELL;
        inner.overlaps += syntax->kind >= SHELL_WHILE && syntax->kind <= SHELL_COUNTING_FOR;
        inner.loop = is_endless(syntax) ? &loop : setting->loop;

        struct shell_step *body = walk_list(walker, &inner, syntax->bodies.items[i], false);
        *ARENA_APPEND(walker->arena, &step->bodies) = body;
        inner.region->has_ended = true;
    }
    if (loop.spawns && !loop.is_paced && walker->exits == loop.exits)
        shell_note(walker, NOTE_FORKING, step->span, NULL);
    if (loop.is_paced && loop.outer)
        loop.outer->is_paced = true;
}

static struct shell_step *new_step(struct shell_walker *walker, const struct shell_setting *setting,
                                   const struct shell_command *syntax)
{
    struct shell_step *step = ARENA_NEW(walker->arena, struct shell_step);

    walker->work->done += sizeof(*step);
    *step = (struct shell_step){syntax, placed_text_locate(syntax->text, syntax->range), setting->is_doubtful,
                                .first_invocation = walker->outline->invocations.count,
                                .output = ARENA_NEW(walker->arena, struct data_flow)};
    *ARENA_APPEND(walker->arena, &walker->outline->steps) = step;
    return step;
}

static struct shell_step *walk_command(struct shell_walker *walker, const struct shell_setting *setting,
                                       const struct shell_command *syntax)
{
    struct shell_step *step = new_step(walker, setting, syntax);
    struct shell_setting redirected = *setting;

    if (!shell_enter(walker->work, step->span.start))
        return step;
    if (syntax->kind == SHELL_SIMPLE) {
        shell_walk_simple(walker, setting, step);
    } else {
        shell_walk_redirects(walker, &redirected, step);
        shell_walk_head(walker, &redirected, step);
        walk_bodies(walker, &redirected, step);
    }
    shell_leave(walker->work);
    step->invocation_end = walker->outline->invocations.count;
    return step;
}

static struct shell_step *walk_body_of_function(struct shell_walker *walker, struct shell_setting setting,
                                                const struct shell_command *body)
{
    struct shell_cycle call = start_cycle(walker, &setting, body, setting.function);

    setting.function = &call;
    return walk_command(walker, &setting, body);
}

static void walk_function(struct shell_walker *walker, const struct shell_setting *setting,
                          const struct shell_command *body)
{
    walk_body_of_function(walker, *setting, body);
}

/* Bash defines no function whose name has quotes or an expansion. */
static void define(struct shell_walker *walker, const struct shell_command *body,
                   const struct shell_region *region)
{
    const struct shell_word *name = body->function;
    struct shell_variable *variable = shell_variable(walker, shell_word_spelling(name));
    bool is_valid = !strpbrk(variable->name, "'\"\\$`/=({" SHELL_GAP);

    variable->function = body;
    shell_variable_add_facts(walker, variable, FACT_FUNCTION);
    if (is_valid && (!variable->function_region || variable->function_region->has_ended ||
                     variable->function_region->shell != region->shell))
        variable->function_region = region;
}

/* The body is walked as if anything could call it. Then each call only adds what its arguments show. */
static struct shell_step *walk_definition(struct shell_walker *walker, const struct shell_setting *setting,
                                          const struct shell_command *body)
{
    struct shell_setting anywhere = *setting;
    size_t exits = walker->exits;

    define(walker, body, setting->region);
    anywhere.descriptors = NULL;
    anywhere.arguments = (struct shell_values){0};
    anywhere.loop = NULL;
    anywhere.overlaps++;

    struct shell_step *step = walk_body_of_function(walker, anywhere, body);
    walker->exits = exits;
    return step;
}

static void start_background(struct shell_walker *walker, struct shell_setting *setting)
{
    if (setting->loop && setting->loop->conditions == setting->conditions)
        setting->loop->spawns = true;
    open_region(walker, setting);
    setting->forks++;
    setting->backgrounds++;
    setting->overlaps++;
}

/* Other commands write to it and read from it through the descriptors in its variable. */
static void start_coprocess(struct shell_walker *walker, struct shell_setting *setting,
                            const struct shell_command *command)
{
    struct shell_variable *variable = shell_variable(walker, bytes_of(command->coprocess));
    struct shell_value unknown =
        shell_value_unknown(walker, placed_text_locate(command->text, command->range), NULL);

    start_background(walker, setting);
    shell_variable_set(walker, variable, unknown, NULL);
    shell_variable_add_facts(walker, variable, FACT_ARRAY);
    shell_descriptor_set(walker, setting, "0", shell_descriptor(walker, setting, variable->name));
    shell_descriptor_set(walker, setting, "1", shell_descriptor(walker, setting, variable->name));
}

static void walk_stage(struct list_walk *list, struct shell_setting setting)
{
    const struct shell_command *command = list->next;

    if (command->coprocess)
        start_coprocess(list->walker, &setting, command);
    *list->end = (command->function ? walk_definition : walk_command)(list->walker, &setting, command);
    if (command->coprocess)
        setting.region->has_ended = true;
    list->end = &(*list->end)->next;
    list->next = command->next;
}

/* Returns its last command. */
static const struct shell_command *walk_pipeline(struct list_walk *list, const struct shell_setting *setting)
{
    struct shell_walker *walker = list->walker;
    const struct shell_command *command = list->next;
    struct shell_stream *input = NULL;

    if (!shell_joint_is_pipe(command->joint)) {
        walk_stage(list, *setting);
        return command;
    }
    do {
        struct shell_setting stage = *setting;

        command = list->next;
        open_region(walker, &stage);
        stage.forks++;
        if (input)
            shell_descriptor_set(walker, &stage, "0", input);
        input = shell_joint_is_pipe(command->joint) ? shell_stream_new_pipe(walker, &stage) : NULL;
        if (input)
            shell_descriptor_set(walker, &stage, "1", input);
        if (command->joint == JOINT_PIPE_ALL)
            shell_descriptor_set(walker, &stage, "2", input);
        walk_stage(list, stage);
        stage.region->has_ended = true;
    } while (input && list->next && !walker->unit->fault);
    return command;
}

static bool ends_statement(const struct shell_command *command)
{
    return command->joint <= JOINT_BACKGROUND || !command->next;
}

/* Pipelines that && and || join. One that follows && runs after all before it, back to the last ||. */
static void walk_statement(struct list_walk *list, struct shell_setting setting)
{
    struct shell_walker *walker = list->walker;
    const struct shell_command *last = list->next;

    while (!ends_statement(last))
        last = last->next;
    if (last->joint == JOINT_BACKGROUND)
        start_background(walker, &setting);

    struct shell_setting link = setting;
    for (enum shell_joint before = JOINT_SEQUENCE; !walker->unit->fault;) {
        const struct shell_command *command = walk_pipeline(list, &link);

        if (link.region != setting.region && (before == JOINT_OR || command->joint != JOINT_AND))
            link.region->has_ended = true;
        if (ends_statement(command))
            break;
        if (link.region == setting.region || link.region->has_ended)
            open_region(walker, &link);
        link.conditions += !always_gives(command, command->joint == JOINT_AND);
        before = command->joint;
    }
    if (last->joint == JOINT_BACKGROUND)
        setting.region->has_ended = true;
    list->next = last->next;
    if (last->joint == JOINT_LINE)
        list->has_ended_line = true;
}

/* Functions that are defined in a row can call each other, since nothing runs between them. */
static void define_row(struct shell_walker *walker, const struct shell_setting *setting,
                       const struct shell_command *command)
{
    for (; command && command->function && !command->coprocess && command->joint <= JOINT_LINE;
         command = command->next)
        define(walker, command, setting->region);
}

/*
 * An error in an expansion or an assignment drops the rest of a script's line, and the next line runs. So
 * what a line defines is sure to last only if nothing comes before it there, as in `a=1` or `export a=1`.
 */
static bool survives_errors(const struct shell_command *first_on_line)
{
    return first_on_line->words.count > 0
               ? first_on_line->assignments.count == 0 && first_on_line->words.count <= 2
               : first_on_line->assignments.count <= 1;
}

static struct shell_step *walk_list(struct shell_walker *walker, const struct shell_setting *setting,
                                    const struct shell_command *first, bool is_script)
{
    struct shell_step *steps = NULL;
    struct list_walk list = {walker, first, &steps, .has_ended_line = true};
    struct shell_setting line = *setting;
    bool follows_function = false;

    while (list.next && shell_spend(walker->work, 1)) {
        bool starts_line = is_script && list.has_ended_line;

        if (starts_line) {
            line.region->has_ended = line.region != setting->region;
            open_region(walker, &line);
        }
        const struct shell_setting *chosen = starts_line && survives_errors(list.next) ? setting : &line;
        if (!follows_function)
            define_row(walker, chosen, list.next);
        follows_function = list.next->function;
        list.has_ended_line = false;
        walk_statement(&list, *chosen);
    }
    if (line.region != setting->region)
        line.region->has_ended = true;
    return steps;
}

void shell_walk(struct shell_walker *walker, const struct shell_command *first,
                const struct shell_value *input)
{
    struct shell_setting setting = {0};
    struct shell_value name = {0};

    walker->walk_list = walk_list;
    walker->walk_function = walk_function;
    walker->invoke = shell_invoke;
    open_region(walker, &setting);
    walker->first_shell = setting.region->shell;
    placed_text_add(walker->arena, &name.text, bytes_of("bash"), 0);
    *ARENA_APPEND(walker->arena, &setting.arguments) = name;
    shell_descriptor_set(walker, &setting, "0", shell_stream_of(walker, &setting, input));
    walk_list(walker, &setting, first, true);
}
