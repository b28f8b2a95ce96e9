/* `lockgate audit`: picks a subcommand. All of them only read, with or without a running service. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/audit/subcommands.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "common/text.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} subcommands[] = {
    {"list", audit_list, "list jobs, or follow them as they finish"},
    {"show", audit_show, "print one job's code, findings, denials and result"},
    {"export", audit_export, "print each job as one line of JSON"},
    {"report", audit_report, "write a summary as one HTML page"},
    {"verify", audit_verify, "check that no record was edited, removed or reordered"},
    {"head", audit_head, "print the latest signed head, to keep elsewhere"},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: lockgate audit COMMAND [OPTIONS]\n\nReads and verifies the audit log.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(stream, "  %-8s %s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\nTry `lockgate audit COMMAND --help`.\n", stream);
}

int audit_check_output(int exit_code)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_code;
    return command_fail(AUDIT_EXIT_ERROR, "cannot write to standard output: %m");
}

/* The subcommand is the first word that is neither an option nor an option's value. */
static int find_subcommand(int argc, char **argv)
{
    int index = 1;

    while (index < argc && strncmp(argv[index], "--", 2) == 0)
        index += strchr(argv[index], '=') ? 1 : 2;
    return index < argc ? index : 0;
}

int command_audit(int argc, char **argv)
{
    const char *names[COUNT_OF(subcommands) + 1] = {0};
    const char *first = argc > 1 ? argv[1] : "";
    int index = find_subcommand(argc, argv);

    if (strcmp(first, "--version") == 0) {
        puts("lockgate " LOCKGATE_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (index == 0) {
        print_usage(stderr);
        return EXIT_USAGE;
    }

    char *word = argv[index];
    memmove(argv + 2, argv + 1, (size_t)(index - 1) * sizeof(*argv));
    argv[1] = word;
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (strcmp(word, subcommands[i].name) == 0)
            return subcommands[i].run(argc - 1, argv + 1);
        names[i] = subcommands[i].name;
    }
    return command_fail(EXIT_USAGE,
                        "unknown command \"audit %s\" (did you mean \"%s\"? see lockgate audit --help)", word,
                        text_nearest(word, names));
}
