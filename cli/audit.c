/* `lockgate audit`. All of its subcommands only read, with or without a running service. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/check/output.h"
#include "audit/chain/head.h"
#include "audit/query/job_json.h"
#include "audit/query/job_list.h"
#include "audit/query/job_show.h"
#include "audit/query/timestamp.h"
#include "audit/query/verification.h"
#include "cli/commands.h"
#include "common/clock.h"
#include "config/read.h"
#include "config/state_folder.h"
#include "console/audit_report.h"

#define DEFAULT_LIMIT "50"

enum {
    EXIT_NEGATIVE = 1, /* no such job, or a broken chain */
    EXIT_ERROR = 2
};

/* The flags that choose a log and its jobs, as they were typed, and then that log. */
struct audit_command {
    const char *state, *postgres, *since, *until;
    struct filter filter;
    struct store store;
    struct error err;
};

/* clang-format off */
#define STATE_FLAG(command)                                                                                  \
    {"state", "DIR", "the service's state folder (default: the XDG state folder)", .value = &(command).state}
#define LOG_FLAGS(command)                                                                                   \
    STATE_FLAG(command),                                                                                     \
    {"postgres", "CONNINFO", "read this database, not the state folder's log", .value = &(command).postgres}
#define OWNER_FLAGS(command)                                                                                 \
    LOG_FLAGS(command),                                                                                      \
    {"tenant", "NAME", "only this tenant's jobs", .value = &(command).filter.tenant},                        \
    {"user", "NAME", "only this user's jobs", .value = &(command).filter.user}
#define FILTER_FLAGS(command)                                                                                \
    OWNER_FLAGS(command),                                                                                    \
    {"session", "ID", "only the jobs of this session", .value = &(command).filter.session},                  \
    {"status", "STATUS", "only jobs that ended so, or `running`", .value = &(command).filter.status},        \
    {"rule", "ID", "only jobs on which this rule fired", .value = &(command).filter.rule},                   \
    {"since", "TIME", "from this time: 2026-03-01, 2026-03-01T14:30Z, or 2h for that long ago",              \
     .value = &(command).since},                                                                             \
    {"until", "TIME", "before this time", .value = &(command).until}
/* clang-format on */

#define AUTO_COMMAND CLEANUP(close_log)

static const char *const statuses[] = {"ok",          "error",       "rejected", "timeout", "limit",
                                       "killed",      "cancelled",   "lost",     "invalid", "throttled",
                                       "unavailable", STILL_RUNNING, NULL};

/* Checks the flags, completes the filter, and finds the log. */
static int find_log(struct audit_command *command)
{
    struct filter *filter = &command->filter;
    struct error *err = &command->err;
    int64_t now_us = clock_wall_us();

    if (filter->status && config_check_choice(filter->status, statuses, "status", err) < 0)
        return -1;
    if (command->since && timestamp_parse(command->since, now_us, &filter->since_us, err) < 0)
        return error_prefix(err, "--since");
    if (command->until && timestamp_parse(command->until, now_us, &filter->until_us, err) < 0)
        return error_prefix(err, "--until");
    if (command->until && filter->since_us > filter->until_us)
        return error_set(err, "--since %s is later than --until %s", command->since, command->until);

    AUTO_FREE char *state = state_path(command->state, err);
    return state ? store_find(&command->store, state, command->postgres, err) : -1;
}

static int open_log(struct audit_command *command)
{
    return find_log(command) < 0 ? -1 : store_open_reader(&command->store, &command->err);
}

static void close_log(struct audit_command *command)
{
    store_close(&command->store);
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

static int audit_list(int argc, char **argv)
{
    AUTO_COMMAND struct audit_command command = {0};
    struct list_options options = {0};
    const char *limit = NULL;
    const struct flag flags[] = {
        FILTER_FLAGS(command),
        {"limit", "COUNT", "list this many (default: " DEFAULT_LIMIT "; 0 for all)", .value = &limit,
         .letter = 'n'},
        {"follow", NULL, "then print each job as it finishes", .on = &options.follow, .letter = 'f'},
        {"json", NULL, "one line of JSON for each job, without its code and result", .on = &options.json},
    };
    const struct usage usage = {"audit list", NULL, "Lists the latest jobs that match, oldest first.", flags,
                                COUNT_OF(flags)};

    options_parse(&usage, argc, argv);
    if (parse_number("--limit", limit ? limit : DEFAULT_LIMIT, 0, &options.limit, &command.err) < 0 ||
        open_log(&command) < 0)
        return fail(&command);

    int64_t count = job_list(command.store.db, &command.filter, &options, &command.err);
    if (count < 0)
        return fail(&command);
    if (!options.follow && count == 0 && !options.json)
        fputs("No job matches.\n", stderr);
    if (!options.follow && !limit && count == options.limit)
        fputs("These are the latest " DEFAULT_LIMIT ". --limit 0 lists all.\n", stderr);
    return output_finish(EXIT_SUCCESS);
}

static int report_no_match(const char *id)
{
    if (!id)
        return command_fail(EXIT_NEGATIVE, "no job matches");
    return command_fail(EXIT_NEGATIVE, "no job with the id \"%s\" matches (%s)", id,
                        id[strspn(id, "0123456789")] ? "see lockgate audit list"
                                                     : "for a job's number, use --number");
}

static int audit_show(int argc, char **argv)
{
    AUTO_COMMAND struct audit_command command = {0};
    struct filter *filter = &command.filter;
    struct show_options options = {0};
    const char *number = NULL;
    const struct flag flags[] = {
        OWNER_FLAGS(command),
        {"number", "NUMBER", "the job with this number in `audit list`", .value = &number},
        {"json", NULL, "print it as `audit export` does", .on = &options.json},
        {"code", NULL, "print only its code, as submitted", .on = &options.code},
        {"file", "NAME", "print only this file of its result", .value = &options.file},
    };
    const struct usage usage = {
        "audit show", "[ID]",
        "Prints each job with this id or, without one, the latest job.\nExits 1 when there is none.", flags,
        COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);

    filter->id = argv[first];
    if (argc - first > 1)
        return command_fail(EXIT_USAGE, "audit show takes one id");
    if (options.json + options.code + (options.file != NULL) > 1)
        return command_fail(EXIT_USAGE, "give only one of --json, --code and --file");
    if (number && parse_number("--number", number, 1, &filter->number, &command.err) < 0)
        return fail(&command);

    int64_t count = open_log(&command) < 0 ? -1 : job_show(command.store.db, filter, &options, &command.err);
    if (count < 0)
        return fail(&command);
    return count > 0 ? output_finish(EXIT_SUCCESS) : report_no_match(filter->id);
}

static int audit_export(int argc, char **argv)
{
    AUTO_COMMAND struct audit_command command = {0};
    const struct flag flags[] = {FILTER_FLAGS(command)};
    const struct usage usage = {
        "audit export", NULL, "Prints each job, with its code and result, as one line of JSON, oldest first.",
        flags, COUNT_OF(flags)};

    options_parse(&usage, argc, argv);
    if (open_log(&command) < 0 || job_json_export(command.store.db, &command.filter, &command.err) < 0)
        return fail(&command);
    return output_finish(EXIT_SUCCESS); /* an export that a full disk cut short must not look complete */
}

static int audit_report(int argc, char **argv)
{
    AUTO_COMMAND struct audit_command command = {0};
    const char *output = NULL;
    const struct flag flags[] = {
        FILTER_FLAGS(command),
        {"output", "FILE", "write the page here (default: standard output)", .value = &output, .letter = 'o'},
    };
    const struct usage usage = {
        "audit report", NULL,
        "Writes one self-contained HTML page: volume and verdicts over time, top rules, top users,\n"
        "and the jobs that passed the gate but met a denial in the sandbox.",
        flags, COUNT_OF(flags)};

    options_parse(&usage, argc, argv);
    if (!output && isatty(STDOUT_FILENO))
        return command_fail(EXIT_USAGE, "the report is an HTML page: give --output FILE, or redirect it");
    if (find_log(&command) < 0 ||
        audit_report_write(&command.store, &command.filter, output, &command.err) < 0)
        return fail(&command);
    return EXIT_SUCCESS;
}

static int audit_verify(int argc, char **argv)
{
    AUTO_COMMAND struct audit_command command = {0};
    struct verify_options options = {0};
    const struct flag flags[] = {
        LOG_FLAGS(command),
        {"heads", "FILE", "also check against the signed heads that were kept in this file",
         .value = &options.heads_path},
        {"key", "HEX[,HEX]", "require a head for each chain, and all heads signed by these keys",
         .value = &options.keys},
    };
    const struct usage usage = {
        "audit verify", NULL,
        "Checks every record, and names the first that was edited, removed or reordered.\n"
        "Exits 0 when the log is sound, 1 when it is broken, 2 when it cannot be read.",
        flags, COUNT_OF(flags)};

    options_parse(&usage, argc, argv);
    if (verification_check_options(&options, &command.err) < 0)
        return fail(&command);

    int broken = find_log(&command) < 0 ? -1 : verification_run(&command.store, &options, &command.err);
    if (broken < 0 && command.err.number != EBADMSG)
        return fail(&command);
    if (broken < 0)
        verification_print(false, NULL, command.err.message);
    return broken ? EXIT_NEGATIVE : EXIT_SUCCESS;
}

static int audit_head(int argc, char **argv)
{
    AUTO_COMMAND struct audit_command command = {0};
    AUTO_HEADS struct heads heads = {0};
    AUTO_BUFFER struct buffer line = {0};
    const struct flag flags[] = {STATE_FLAG(command)};
    const struct usage usage = {
        "audit head", NULL,
        "Prints the head that the state folder's service signed last. Keep it where an intruder\n"
        "on this host cannot reach it, and give it to `lockgate audit verify --heads`.",
        flags, COUNT_OF(flags)};

    options_parse(&usage, argc, argv);
    if (open_log(&command) < 0 || heads_load_saved(&heads, &command.store, &command.err) < 0)
        return fail(&command);
    if (heads.count == 0)
        return command_fail(EXIT_NEGATIVE, "no head has been signed yet (run a job first)");
    head_append(&line, &heads.items[0]);
    fputs(line.data, stdout);
    return output_finish(EXIT_SUCCESS);
}

static const struct command subcommands[] = {
    {"list", audit_list, "list jobs, or follow them as they finish"},
    {"show", audit_show, "print one job's code, findings, denials and result"},
    {"export", audit_export, "print each job as one line of JSON"},
    {"report", audit_report, "write a summary as one HTML page"},
    {"verify", audit_verify, "check that no record was edited, removed or reordered"},
    {"head", audit_head, "print the latest signed head, to keep elsewhere"},
};

int command_audit(int argc, char **argv)
{
    const struct command_group group = {"audit ", "Reads and verifies the audit log.", subcommands,
                                        COUNT_OF(subcommands)};
    int index = 1;

    if (group_answer_help(&group, argc, argv))
        return EXIT_SUCCESS;
    /* The subcommand is the first word that is neither an option nor an option's value. */
    while (index < argc && strncmp(argv[index], "--", 2) == 0)
        index += strchr(argv[index], '=') ? 1 : 2;
    if (index >= argc)
        return group_run(&group, 1, argv);

    char *word = argv[index];
    memmove(argv + 2, argv + 1, (size_t)(index - 1) * sizeof(*argv));
    argv[1] = word;
    return group_run(&group, argc, argv);
}
