/* lockgate check */
#include "analyzer/check/script.h"
#include "cli/commands.h"

static const char *const formats[] = {
    [CHECK_AS_TEXT] = "text", [CHECK_AS_JSON] = "json", [CHECK_AS_SARIF] = "sarif", NULL};

int command_check(int argc, char **argv)
{
    const char *rules = NULL;
    const char *format = "text";
    const struct flag flags[] = {
        {"rules", "PATH", "a rule file, a folder of them, or a shipped pack: default or strict",
         .value = &rules},
        {"format", "NAME", "text (the default), json (one line for each file) or sarif", .value = &format},
    };
    const struct usage usage = {"check", "FILE...",
                                "Applies the rules to Python files without running them. A folder stands for "
                                "the .py files beneath it,\n"
                                "outside hidden folders, and - for stdin. Exits 0 if all are allowed, 1 if "
                                "one is rejected, 2 on an error.",
                                flags, COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);

    int chosen = names_find(formats, bytes_of(format));
    if (chosen < 0)
        return command_fail(EXIT_USAGE, "--format takes text, json or sarif, not \"%s\"", format);
    if (first == argc)
        return command_fail(EXIT_USAGE, "name a file or a folder to check, or - for stdin");
    return script_check_all(rules, argv + first, (size_t)(argc - first), (enum check_format)chosen);
}
