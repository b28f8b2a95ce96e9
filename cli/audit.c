/* `lockgate audit`. All of its subcommands only read, with or without a running service. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/chain/head.h"
#include "audit/query/job_json.h"
#include "audit/query/job_list.h"
#include "audit/query/job_show.h"
#include "audit/query/timestamp.h"
#include "audit/query/verification.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "common/clock.h"
#include "common/text.h"
#include "config/state_folder.h"
#include "console/audit_report.h"

#define DEFAULT_LIMIT "50"

enum {
    EXIT_NEGATIVE = 1, /* no such job, or a broken chain */
    EXIT_ERROR = 2,
    DECIMAL = 10
};

/* Each is a bit, so that a flag can say which take it. */
enum subcommand_bit {
    LIST = 1 << 0,
    SHOW = 1 << 1,
    EXPORT = 1 << 2,
    REPORT = 1 << 3,
    VERIFY = 1 << 4,
    HEAD = 1 << 5,
    FILTERING = LIST | EXPORT | REPORT,
};

/* The flags as they were typed, and then the log that they choose. */
struct audit_command {
    const char *state, *postgres, *since, *until, *limit, *number, *output;
    struct filter filter;
    struct list_options list;
    struct show_options show;
    struct verify_options verify;
    char **operands; /* NULL-ended */
    struct store store;
    struct error err;
};

static const char *const statuses[] = {"ok",          "error",       "rejected", "timeout", "limit",
                                       "killed",      "cancelled",   "lost",     "invalid", "throttled",
                                       "unavailable", STILL_RUNNING, NULL};

/* Checks the flags, completes the filter, and opens the log. */
static int open_log(struct audit_command *command)
{
    struct filter *filter = &command->filter;
    struct error *err = &command->err;
    const char *nearest = filter->status ? text_nearest(filter->status, statuses) : NULL;
    int64_t now_us = clock_wall_us();

    if (nearest && strcmp(filter->status, nearest) != 0)
        return error_set(err, "unknown status \"%s\" (did you mean \"%s\"?)", filter->status, nearest);
    if (command->since && timestamp_parse(command->since, now_us, &filter->since_us, err) < 0)
        return error_prefix(err, "--since");
    if (command->until && timestamp_parse(command->until, now_us, &filter->until_us, err) < 0)
        return error_prefix(err, "--until");
    if (command->until && filter->since_us > filter->until_us)
        return error_set(err, "--since %s is later than --until %s", command->since, command->until);

    AUTO_FREE char *state = state_path(command->state, err);
    return state ? store_open_reader(&command->store, state, command->postgres, err) : -1;
}

static int parse_number(const char *flag, const char *text, int64_t least, int64_t *number, struct error *err)
{
    char *end;

    errno = 0;
    *number = strtoimax(text, &end, DECIMAL);
    if (errno || end == text || *end || *number < least)
        return error_set(err, "%s needs a whole number from %" PRId64 ", not \"%s\"", flag, least, text);
    return 0;
}

static int fail(const struct audit_command *command)
{
    return command_fail(EXIT_ERROR, "%s", command->err.message);
}

/* An export that a full disk cut short must not look complete. */
static int finish_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    return command_fail(EXIT_ERROR, "cannot write to standard output: %m");
}

static int audit_list(struct audit_command *command)
{
    const char *limit = command->limit ? command->limit : DEFAULT_LIMIT;
    struct list_options *options = &command->list;

    if (parse_number("--limit", limit, 0, &options->limit, &command->err) < 0 || open_log(command) < 0)
        return fail(command);

    int64_t count = job_list(command->store.db, &command->filter, options, &command->err);
    if (count < 0)
        return fail(command);
    if (!options->follow && count == 0 && !options->json)
        fputs("No job matches.\n", stderr);
    if (!options->follow && !command->limit && count == options->limit)
        fputs("These are the latest " DEFAULT_LIMIT ". --limit 0 lists all.\n", stderr);
    return finish_output();
}

static int report_no_match(const char *id)
{
    if (!id)
        return command_fail(EXIT_NEGATIVE, "no job matches");
    return command_fail(EXIT_NEGATIVE, "no job with the id \"%s\" matches (%s)", id,
                        id[strspn(id, "0123456789")] ? "see lockgate audit list"
                                                     : "for a job's number, use --number");
}

static int audit_show(struct audit_command *command)
{
    const struct show_options *options = &command->show;
    struct filter *filter = &command->filter;

    filter->id = command->operands[0];
    if (filter->id && command->operands[1])
        return command_fail(EXIT_USAGE, "audit show takes one id");
    if (options->json + options->code + (options->file != NULL) > 1)
        return command_fail(EXIT_USAGE, "give only one of --json, --code and --file");
    if (command->number && parse_number("--number", command->number, 1, &filter->number, &command->err) < 0)
        return fail(command);

    int64_t count = open_log(command) < 0 ? -1 : job_show(command->store.db, filter, options, &command->err);
    if (count < 0)
        return fail(command);
    return count > 0 ? finish_output() : report_no_match(filter->id);
}

static int audit_export(struct audit_command *command)
{
    if (open_log(command) < 0 || job_json_export(command->store.db, &command->filter, &command->err) < 0)
        return fail(command);
    return finish_output();
}

static int audit_report(struct audit_command *command)
{
    if (!command->output && isatty(STDOUT_FILENO))
        return command_fail(EXIT_USAGE, "the report is an HTML page: give --output FILE, or redirect it");
    if (open_log(command) < 0 ||
        audit_report_write(command->store.db, &command->filter, command->output, &command->err) < 0)
        return fail(command);
    return EXIT_SUCCESS;
}

static int audit_verify(struct audit_command *command)
{
    if (verification_check_options(&command->verify, &command->err) < 0)
        return fail(command);

    int broken =
        open_log(command) < 0 ? -1 : verification_run(&command->store, &command->verify, &command->err);
    if (broken < 0 && command->err.number != EBADMSG)
        return fail(command);
    if (broken < 0)
        verification_print(false, NULL, command->err.message);
    return broken ? EXIT_NEGATIVE : EXIT_SUCCESS;
}

static int audit_head(struct audit_command *command)
{
    AUTO_HEADS struct heads heads = {0};
    AUTO_BUFFER struct buffer line = {0};

    if (open_log(command) < 0 || heads_load_saved(&heads, &command->store, &command->err) < 0)
        return fail(command);
    if (heads.count == 0)
        return command_fail(EXIT_NEGATIVE, "no head has been signed yet (run a job first)");
    head_append(&line, &heads.items[0]);
    fputs(line.data, stdout);
    return finish_output();
}

static const struct audit_subcommand {
    const char *name;
    enum subcommand_bit bit;
    int (*run)(struct audit_command *command);
    const char *operands;
    const char *summary;
    const char *description;
} subcommands[] = {
    {"list", LIST, audit_list, NULL, "list jobs, or follow them as they finish",
     "Lists the latest jobs that match, oldest first."},
    {"show", SHOW, audit_show, "[ID]", "print one job's code, findings, denials and result",
     "Prints each job with this id or, without one, the latest job.\nExits 1 when there is none."},
    {"export", EXPORT, audit_export, NULL, "print each job as one line of JSON",
     "Prints each job, with its code and result, as one line of JSON, oldest first."},
    {"report", REPORT, audit_report, NULL, "write a summary as one HTML page",
     "Writes one self-contained HTML page: volume and verdicts over time, top rules, top users,\n"
     "and the jobs that passed the gate but met a denial in the sandbox."},
    {"verify", VERIFY, audit_verify, NULL, "check that no record was edited, removed or reordered",
     "Checks every record, and names the first that was edited, removed or reordered.\n"
     "Exits 0 when the log is sound, 1 when it is broken, 2 when it cannot be read."},
    {"head", HEAD, audit_head, NULL, "print the latest signed head, to keep elsewhere",
     "Prints the head that the state folder's service signed last. Keep it where an intruder\n"
     "on this host cannot reach it, and give it to `lockgate audit verify --heads`."},
};

static int run_subcommand(const struct audit_subcommand *subcommand, int argc, char **argv)
{
    struct audit_command command = {0};
    struct filter *filter = &command.filter;
    const struct {
        unsigned taken_by;
        struct flag flag;
    } all[] = {
        {FILTERING | SHOW | VERIFY | HEAD,
         {"state", "DIR", "the service's state folder (default: the XDG state folder)",
          .value = &command.state}},
        {FILTERING | SHOW | VERIFY,
         {"postgres", "CONNINFO", "read this database, not the state folder's log",
          .value = &command.postgres}},
        {FILTERING | SHOW, {"tenant", "NAME", "only this tenant's jobs", .value = &filter->tenant}},
        {FILTERING | SHOW, {"user", "NAME", "only this user's jobs", .value = &filter->user}},
        {FILTERING, {"session", "ID", "only the jobs of this session", .value = &filter->session}},
        {FILTERING, {"status", "STATUS", "only jobs that ended so, or `running`", .value = &filter->status}},
        {FILTERING, {"rule", "ID", "only jobs on which this rule fired", .value = &filter->rule}},
        {FILTERING,
         {"since", "TIME", "from this time: 2026-03-01, 2026-03-01T14:30Z, or 2h for that long ago",
          .value = &command.since}},
        {FILTERING, {"until", "TIME", "before this time", .value = &command.until}},
        {LIST,
         {"limit", "COUNT", "list this many (default: " DEFAULT_LIMIT "; 0 for all)", .value = &command.limit,
          .letter = 'n'}},
        {LIST,
         {"follow", NULL, "then print each job as it finishes", .on = &command.list.follow, .letter = 'f'}},
        {LIST,
         {"json", NULL, "one line of JSON for each job, without its code and result",
          .on = &command.list.json}},
        {SHOW, {"number", "NUMBER", "the job with this number in `audit list`", .value = &command.number}},
        {SHOW, {"json", NULL, "print it as `audit export` does", .on = &command.show.json}},
        {SHOW, {"code", NULL, "print only its code, as submitted", .on = &command.show.code}},
        {SHOW, {"file", "NAME", "print only this file of its result", .value = &command.show.file}},
        {REPORT,
         {"output", "FILE", "write the page here (default: standard output)", .value = &command.output,
          .letter = 'o'}},
        {VERIFY,
         {"heads", "FILE", "also check against the signed heads that were kept in this file",
          .value = &command.verify.heads_path}},
        {VERIFY,
         {"key", "HEX[,HEX]", "require a head for each chain, and all heads signed by these keys",
          .value = &command.verify.keys}},
    };
    struct flag flags[COUNT_OF(all)];
    AUTO_FREE char *name = xasprintf("audit %s", subcommand->name);
    struct usage usage = {name, subcommand->operands, subcommand->description, flags, 0};
    int exit_code;

    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].taken_by & subcommand->bit)
            flags[usage.flag_count++] = all[i].flag;

    int operand = options_parse(&usage, argc, argv, &exit_code);
    if (operand < 0)
        return exit_code;
    command.operands = argv + operand;
    exit_code = subcommand->run(&command);
    store_close(&command.store);
    return exit_code;
}

static void print_usage(FILE *stream)
{
    fputs("Usage: lockgate audit COMMAND [OPTIONS]\n\nReads and verifies the audit log.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(stream, "  %-8s %s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\nTry `lockgate audit COMMAND --help`.\n", stream);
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
            return run_subcommand(&subcommands[i], argc - 1, argv + 1);
        names[i] = subcommands[i].name;
    }
    return command_fail(EXIT_USAGE,
                        "unknown command \"audit %s\" (did you mean \"%s\"? see lockgate audit --help)", word,
                        text_nearest(word, names));
}
