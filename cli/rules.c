/* lockgate rules */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/check/script.h"
#include "analyzer/rules/rule_set.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/rules_diff.h"
#include "common/text.h"

#define RULES_HELP "a rule file, a folder of them, or a shipped pack: default or strict"

static size_t count_for_rule(const json_t *list, const char *id)
{
    size_t count = 0;
    json_t *entry;
    size_t index;

    json_array_foreach (list, index, entry)
        count += strcmp(json_get_string(entry, "rule"), id) == 0;
    return count;
}

static int test_set(const char *path)
{
    struct error err;
    AUTO_JSON json_t *set = rule_set_read(path, &err);
    AUTO_JSON json_t *failures = set ? rule_set_test(set, &err) : NULL;
    const json_t *tests = json_object_get(set, "tests");
    json_t *entry;
    size_t index;

    if (!failures)
        return command_fail(GATE_EXIT_ERROR, "%s", err.message);
    json_array_foreach (json_object_get(set, "rules"), index, entry) {
        const char *id = json_get_string(entry, "id");
        size_t count = count_for_rule(tests, id);
        size_t failed = count_for_rule(failures, id);

        printf("%-8s  %-24s %-6s  %zu of %zu\n",
               failed  ? "FAILED"
               : count ? "ok"
                       : "untested",
               id, json_get_string(entry, "action"), count - failed, count);
    }
    json_array_foreach (failures, index, entry)
        gate_print_line("%s", json_get_string(entry, "message"));
    printf("%zu of %zu tests passed; digest %s\n", json_array_size(tests) - json_array_size(failures),
           json_array_size(tests), json_get_string(set, "digest"));
    return json_array_size(failures) > 0 ? GATE_EXIT_REJECTED : 0;
}

static int rules_test(int argc, char **argv)
{
    const char *rules = NULL;
    const struct flag flags[] = {{"rules", "PATH", RULES_HELP, .value = &rules}};
    const struct usage usage = {"rules test", "[PATH...]",
                                "Lists the rules of each set, inherited ones too, and runs their tests.\n"
                                "Exits 1 if a test fails, and 2 if a set cannot be read.",
                                flags, COUNT_OF(flags)};
    int exit_code = 0;
    int first = options_parse(&usage, argc, argv, &exit_code);

    if (first < 0)
        return exit_code;
    exit_code = rules || first == argc ? test_set(rules) : 0;
    for (int i = first; i < argc; i++) {
        int result = test_set(argv[i]);

        exit_code = result > exit_code ? result : exit_code;
    }
    return gate_finish_output(exit_code);
}

static void print_references(const struct script *script)
{
    json_t *reference;
    json_t *name;
    size_t index;
    size_t place;

    json_array_foreach (json_object_get(script->verdict, "resolved"), index, reference) {
        AUTO_BUFFER struct buffer names = {0};

        json_array_foreach (json_object_get(reference, "names"), place, name)
            buffer_printf(&names, "%s%s", place > 0 ? ", " : "", json_string_value(name));
        gate_print_line("%s:%lld:%lld: %s -> %s", script->name,
                        (long long)json_get_integer(reference, "line"),
                        (long long)json_get_integer(reference, "column"), json_get_string(reference, "text"),
                        buffer_bytes(&names).data);
    }
}

static int rules_explain(int argc, char **argv)
{
    const char *rules = NULL;
    const struct flag flags[] = {{"rules", "PATH", RULES_HELP, .value = &rules}};
    const struct usage usage = {
        "rules explain", "FILE",
        "Shows what each name in a Python file (- for stdin) may stand for, and which rules\n"
        "fire. Exits 0 whatever the verdict, unless there is an error.",
        flags, COUNT_OF(flags)};
    AUTO_SCRIPT struct script script = {0};
    struct error err;
    int exit_code;
    int first = options_parse(&usage, argc, argv, &exit_code);

    if (first < 0)
        return exit_code;
    if (first != argc - 1)
        return command_fail(EXIT_USAGE, "name one file to explain, or - for stdin");

    AUTO_JSON json_t *set = rule_set_load(rules, &err);
    AUTO_GATE struct gate *gate = set ? gate_new(set, &err) : NULL;
    if (!gate || script_check(&script, gate, argv[first], true, &err) < 0)
        return command_fail(GATE_EXIT_ERROR, "%s", err.message);
    print_references(&script);
    if (json_array_size(json_object_get(script.verdict, "resolved")) > 0)
        putchar('\n');
    script_print_findings(&script);
    printf("verdict: %s\n", json_get_bool(script.verdict, "allowed") ? "allow" : "reject");
    return gate_finish_output(0);
}

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} subcommands[] = {
    {"test", rules_test, "list a set's rules and run their tests"},
    {"explain", rules_explain, "show how a file's names resolve, and which rules fire"},
    {"diff", rules_diff, "list the past jobs whose verdict new rules would change"},
};

static int print_usage(FILE *stream, int exit_code)
{
    fputs("Usage: lockgate rules COMMAND [OPTIONS]\n\nTests, explains and compares rule sets.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(stream, "  %-8s %s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\nTry `lockgate rules COMMAND --help`.\n", stream);
    return exit_code;
}

int command_rules(int argc, char **argv)
{
    const char *names[COUNT_OF(subcommands) + 1] = {0};

    if (argc < 2)
        return print_usage(stderr, EXIT_USAGE);
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0)
        return print_usage(stdout, EXIT_SUCCESS);
    if (strcmp(argv[1], "--version") == 0) {
        puts("lockgate " LOCKGATE_VERSION);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (strcmp(argv[1], subcommands[i].name) == 0)
            return subcommands[i].run(argc - 1, argv + 1);
        names[i] = subcommands[i].name;
    }
    if (argv[1][0] == '-')
        return command_fail(EXIT_USAGE, "the command comes before its options, as in: lockgate rules test %s",
                            argv[1]);
    return command_fail(EXIT_USAGE,
                        "unknown command \"rules %s\" (did you mean \"%s\"? see lockgate rules --help)",
                        argv[1], text_nearest(argv[1], names));
}
