/* lockgate rules */
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/check/output.h"
#include "analyzer/check/script.h"
#include "analyzer/rules/rule_set.h"
#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "config/state_folder.h"
#include "replay/rules_diff.h"

static int test_set(const char *path)
{
    struct error err;
    AUTO_JSON json_t *set = rule_set_read(path, &err);
    AUTO_JSON json_t *failures = set ? rule_set_test(set, &err) : NULL;

    if (!failures)
        return command_fail(GATE_EXIT_ERROR, "%s", err.message);

    AUTO_BUFFER struct buffer out = {0};
    output_test_results(&out, set, failures);
    fputs(out.data, stdout);
    return json_array_size(failures) > 0 ? GATE_EXIT_REJECTED : 0;
}

static int rules_test(int argc, char **argv)
{
    const char *rules = NULL;
    const struct flag flags[] = {RULES_FLAG(&rules)};
    const struct usage usage = {"rules test", "[PATH...]",
                                "Lists the rules of each set, inherited ones too, and runs their tests.\n"
                                "Exits 1 if a test fails, and 2 if a set cannot be read.",
                                flags, COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);
    AUTO_ARENA struct arena memory = {0};
    struct texts paths = rules || first == argc ? rule_sources_split(rules, &memory) : (struct texts){0};
    int exit_code = 0;

    for (int i = first; i < argc; i++)
        *ARENA_APPEND(&memory, &paths) = argv[i];
    FOR_EACH (path, paths) {
        int result = test_set(*path);

        exit_code = result > exit_code ? result : exit_code;
    }
    return output_finish(exit_code);
}

static int rules_explain(int argc, char **argv)
{
    struct check_options options = {.format = CHECK_AS_EXPLANATION};
    const struct flag flags[] = {
        RULES_FLAG(&options.rules),
        {"language", "NAME", "python, or bash (the default for a FILE.sh)", .value = &options.language},
        WAIVER_FLAGS(&options)};
    const struct usage usage = {
        "rules explain", "FILE",
        "Shows what each name in a file's code may stand for, and which rules fire. It reads what\n"
        "`check` does, and - for stdin. Exits 0 whatever the verdict, unless there is an error.",
        flags, COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);

    if (first != argc - 1)
        return command_fail(EXIT_USAGE, "name one file to explain, or - for stdin");
    return script_explain(&options, argv[first]);
}

static int rules_diff(int argc, char **argv)
{
    struct rules_diff diff = {0};
    const char *rules = NULL;
    const char *state_flag = NULL;
    const struct flag flags[] = {
        RULES_FLAG(&rules),
        {"state", "DIR", "the state folder that holds the audit log", .value = &state_flag},
        {"tenant", "NAME", "only this tenant's jobs", .value = &diff.tenant},
        {"json", NULL, "print one line of JSON for each change", .on = &diff.as_json},
        {"exit-code", NULL, "exit 1 if a verdict would change", .on = &diff.fails_on_change},
    };
    const struct usage usage = {
        "rules diff", NULL,
        "Gates the audit log's past jobs again under new rules, and lists the verdicts that would change.\n"
        "Nothing runs.",
        flags, COUNT_OF(flags)};
    struct error err;

    options_parse(&usage, argc, argv);
    if (!rules)
        return command_fail(EXIT_USAGE, "name the new rules with --rules PATH");

    AUTO_ARENA struct arena memory = {0};
    AUTO_JSON json_t *rule_set = rule_set_load_all(rule_sources_split(rules, &memory), &err);
    AUTO_FREE char *state = rule_set ? state_path(state_flag, &err) : NULL;
    diff.rule_set = rule_set;
    return state ? rules_diff_run(&diff, state) : command_fail(GATE_EXIT_ERROR, "%s", err.message);
}

static const struct command subcommands[] = {
    {"test", rules_test, "list a set's rules and run their tests"},
    {"explain", rules_explain, "show how a file's names resolve, and which rules fire"},
    {"diff", rules_diff, "list the past jobs whose verdict new rules would change"},
};

int command_rules(int argc, char **argv)
{
    const struct command_group group = {"rules ", "Tests, explains and compares rule sets.", subcommands,
                                        COUNT_OF(subcommands)};

    if (group_answer_help(&group, argc, argv))
        return EXIT_SUCCESS;
    if (argc > 1 && argv[1][0] == '-')
        return command_fail(EXIT_USAGE, "the command comes before its options, as in: lockgate rules test %s",
                            argv[1]);
    return group_run(&group, argc, argv);
}
