#include "cli/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* From here down, a function returns -1 to carry on, else the exit code. */
static int add_to_list(const struct flag *flag)
{
    char *text = flag->list->text;
    size_t length = strlen(text);
    size_t size = strlen(optarg) + 1;

    if (*flag->value == text)
        text[length++] = flag->list->separator;
    if (length + size > FLAG_MAX_LIST_SIZE)
        return command_fail(EXIT_USAGE, "the values of --%s are longer than %d bytes in all", flag->name,
                            FLAG_MAX_LIST_SIZE - 1);
    memcpy(text + length, optarg, size);
    *flag->value = text;
    return -1;
}

/* The values are not shown, since one may hold a password. */
static int set_value(const struct flag *flag, bool *is_given)
{
    if (*is_given && strcmp(*flag->value, optarg) != 0)
        fprintf(stderr, "lockgate: warning: --%s takes one value, so only the last is used\n", flag->name);
    *flag->value = optarg;
    *is_given = true;
    return -1;
}

/* `given` has an entry for each flag. */
static int apply(const struct usage *usage, int code, const char *word, bool *given)
{
    for (size_t i = 0; i < usage->flag_count; i++) {
        const struct flag *flag = &usage->flags[i];

        if (code != flag_code(usage, i))
            continue;
        if (flag->value)
            return flag->list ? add_to_list(flag) : set_value(flag, &given[i]);
        if (flag->on)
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

static int apply_all(const struct usage *usage, int argc, char **argv)
{
    AUTO_FREE struct option *options = xcalloc(usage->flag_count + 3, sizeof(*options));
    AUTO_FREE bool *given = xcalloc(usage->flag_count + 1, sizeof(*given));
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
        int exit_code = apply(usage, code, argv[optind - 1], given);

        if (exit_code >= 0)
            return exit_code;
    }
    if (!usage->operands && optind < argc)
        return command_fail(EXIT_USAGE, "unexpected argument \"%s\" (see lockgate %s --help)", argv[optind],
                            usage->command);
    return -1;
}

int options_parse(const struct usage *usage, int argc, char **argv)
{
    int exit_code = apply_all(usage, argc, argv);

    if (exit_code >= 0)
        exit(exit_code);
    return optind;
}

static void print_commands(const struct command_group *group, FILE *stream)
{
    fprintf(stream, "Usage: lockgate %sCOMMAND [OPTIONS]\n\n%s\n\nCommands:\n", group->prefix,
            group->description);
    for (size_t i = 0; i < group->count; i++)
        fprintf(stream, "  %-9s %s\n", group->commands[i].name, group->commands[i].summary);
    fprintf(stream, "\nTry `lockgate %sCOMMAND --help`%s.\n", group->prefix,
            *group->prefix ? "" : ", or `lockgate --version`");
}

bool group_answer_help(const struct command_group *group, int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "";

    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0)
        print_commands(group, stdout);
    else if (strcmp(word, "--version") == 0)
        puts("lockgate " LOCKGATE_VERSION);
    else
        return false;
    return true;
}

int group_run(const struct command_group *group, int argc, char **argv)
{
    if (argc < 2) {
        print_commands(group, stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < group->count; i++)
        if (strcmp(argv[1], group->commands[i].name) == 0)
            return group->commands[i].run(argc - 1, argv + 1);

    AUTO_FREE const char **names = xcalloc(group->count + 1, sizeof(*names));
    AUTO_BUFFER struct buffer shown = {0};
    for (size_t i = 0; i < group->count; i++)
        names[i] = group->commands[i].name;
    text_append_printable(&shown, bytes_of(argv[1]), *group->prefix != '\0');
    return command_fail(EXIT_USAGE, "unknown command \"%s%s\" (did you mean \"%s\"? see lockgate %s--help)",
                        group->prefix, buffer_bytes(&shown).data, text_nearest(argv[1], names),
                        group->prefix);
}
