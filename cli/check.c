/* lockgate check */
#include "analyzer/check/script.h"
#include "cli/commands.h"
#include "cli/shared_flags.h"

static const char *const formats[] = {
    [CHECK_AS_TEXT] = "text", [CHECK_AS_JSON] = "json", [CHECK_AS_SARIF] = "sarif", NULL};

static const char description[] =
    "Applies the rules to Python or shell without running it: in scripts, notebooks (.ipynb), Markdown\n"
    "(.md) and JSON lines (.jsonl). A folder stands for the .py and .ipynb files beneath it, or with\n"
    "--language bash the .sh files, outside hidden folders; - stands for stdin. Without --rules, shell\n"
    "meets the workspace pack. Exits 0 if all are allowed, 1 if one is rejected, 2 on an error.";

int command_check(int argc, char **argv)
{
    struct check_options options = {0};
    const char *format = "text";
    const struct flag flags[] = {
        RULES_FLAG(&options.rules),
        {"format", "NAME", "text (the default), json (one line for each file) or sarif", .value = &format},
        {"language", "NAME", "python, or bash (the default for a FILE.sh)", .value = &options.language},
        WAIVER_FLAGS(&options),
    };
    const struct usage usage = {"check", "FILE...", description, flags, COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);

    int chosen = names_find(formats, bytes_of(format));
    if (chosen < 0)
        return command_fail(EXIT_USAGE, "--format takes text, json or sarif, not \"%s\"", format);
    if (first == argc)
        return command_fail(EXIT_USAGE, "name a file or a folder to check, or - for stdin");
    options.format = (enum check_format)chosen;
    return script_check_all(&options, argv + first, (size_t)(argc - first));
}
