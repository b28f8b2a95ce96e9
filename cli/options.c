#include "cli/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "common/text.h"

/* What getopt_long returns for flags that have no letter. */
enum {
    CODE_VERSION = 256,
    CODE_FIRST_FLAG
};

static void print_help(const struct usage *usage)
{
    printf("Usage: lockgate %s [OPTIONS]%s%s\n\n%s\n\nOptions:\n", usage->command, usage->operands ? " " : "",
           usage->operands ? usage->operands : "", usage->description);
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];
        AUTO_BUFFER struct buffer form = {0};

        if (flag->letter)
            buffer_printf(&form, "-%c, ", flag->letter);
        buffer_printf(&form, "--%s %s", flag->name, !flag->on ? flag->placeholder : "");
        printf("  %-24s %s\n", form.data, flag->help);
    }
    printf("  %-24s %s\n", "-h, --help", "show this help");
}

static int flag_code(const struct usage *usage, size_t index)
{
    return usage->flags[index].letter ? usage->flags[index].letter : CODE_FIRST_FLAG + (int)index;
}

static int refuse_flag(const struct usage *usage, const char *word)
{
    AUTO_FREE const char **names = xcalloc(usage->flag_count + 2, sizeof(*names));

    names[0] = "help";
    for (size_t i = 0; i < usage->flag_count; i++)
        names[i + 1] = usage->flags[i].name;
    return command_fail(EXIT_USAGE, "unknown option %s (did you mean --%s? see lockgate %s --help)", word,
                        text_nearest(word + strspn(word, "-"), names), usage->command);
}

/* Returns -1 to carry on, else the exit code. */
static int apply(const struct usage *usage, int code, const char *word)
{
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];

        if (code != flag_code(usage, i))
            continue;
        if (flag->value)
            *flag->value = optarg;
        else if (flag->on)
            *flag->on = true;
        else if (flag->values->count < FLAG_MAX_VALUES)
            flag->values->items[flag->values->count++] = optarg;
        else
            return command_fail(EXIT_USAGE, "--%s can be given at most %d times", flag->name,
                                FLAG_MAX_VALUES);
        return -1;
    }
    switch (code) {
    case 'h':
        print_help(usage);
        return EXIT_SUCCESS;
    case CODE_VERSION:
        puts("lockgate " LOCKGATE_VERSION);
        return EXIT_SUCCESS;
    case ':':
        return command_fail(EXIT_USAGE, "%s needs a value", word);
    default:
        return refuse_flag(usage, word);
    }
}

int options_parse(const struct usage *usage, int argc, char **argv, int *exit_code)
{
    AUTO_FREE struct option *options = xcalloc(usage->flag_count + 3, sizeof(*options));
    AUTO_BUFFER struct buffer letters = {0};

    buffer_append_string(&letters, ":h");
    options[0] = (struct option){"help", no_argument, NULL, 'h'};
    options[1] = (struct option){"version", no_argument, NULL, CODE_VERSION};
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];

        options[i + 2] = (struct option){flag->name, flag->on ? no_argument : required_argument, NULL,
                                         flag_code(usage, i)};
        if (flag->letter)
            buffer_printf(&letters, "%c%s", flag->letter, flag->on ? "" : ":");
    }
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters.data, options, NULL)) != -1;) {
        *exit_code = apply(usage, code, argv[optind - 1]);
        if (*exit_code >= 0)
            return -1;
    }
    if (!usage->operands && optind < argc) {
        *exit_code = command_fail(EXIT_USAGE, "unexpected argument \"%s\" (see lockgate %s --help)",
                                  argv[optind], usage->command);
        return -1;
    }
    *exit_code = EXIT_SUCCESS;
    return optind;
}
