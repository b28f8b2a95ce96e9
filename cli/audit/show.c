/* `lockgate audit show` */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "audit/query/job_json.h"
#include "audit/query/job_text.h"
#include "cli/audit/selection.h"
#include "cli/audit/subcommands.h"
#include "cli/commands.h"
#include "common/text.h"

struct showing {
    struct database *db;
    bool json;
    bool code;
    const char *file;
    int64_t job_count;
};

/* Exact for a file or a pipe, harmless for a terminal. */
static void print_raw(struct bytes content)
{
    AUTO_BUFFER struct buffer shown = {0};

    if (isatty(STDOUT_FILENO)) {
        text_append_printable(&shown, content, true);
        content = buffer_bytes(&shown);
    }
    fwrite(content.data, 1, content.length, stdout);
}

static int print_part(const struct showing *showing, const struct job_content *content, struct error *err)
{
    AUTO_JSON json_t *result = job_json_result(content);
    const json_t *files = json_object_get(result, "files");

    if (content->pruned && (showing->code ? content->request.count : content->result.count) == 0)
        return error_set(err, "retention has removed this job's content");
    if (showing->code) {
        print_raw(body_part(&content->request, CODE_PART));
        return 0;
    }
    for (size_t i = 0; i < json_array_size(files); i++) {
        if (strcmp(json_get_string(json_array_get(files, i), "name"), showing->file) == 0) {
            print_raw(body_part(&content->result, 1 + i));
            return 0;
        }
    }
    return error_set(err, "this job returned no file \"%s\"", showing->file);
}

static int show_job(void *context, const struct job *job, struct error *err)
{
    struct showing *showing = context;
    AUTO_CONTENT struct job_content content = {0};

    if (job_content_load(showing->db, job, &content, err) < 0)
        return -1;
    if (showing->job_count++ > 0 && !showing->json)
        puts("\n----\n");
    if (showing->code || showing->file)
        return print_part(showing, &content, err);
    if (showing->json)
        job_json_print(job, &content);
    else
        job_text_print(job, &content);
    return 0;
}

static int refuse_second(void *context, const struct job *job, struct error *err)
{
    int64_t *first = context;

    if (*first)
        return error_set(err,
                         "jobs %" PRId64 " and %" PRId64
                         " both have this id (choose with --number, --tenant or --user)",
                         *first, job->admit.position);
    *first = job->admit.position;
    return 0;
}

static int show(struct showing *showing, const struct filter *filter, struct error *err)
{
    int64_t first = 0;

    if (filter->id && (showing->code || showing->file) &&
        search_jobs(&(struct search){showing->db, *filter, refuse_second, &first}, 0, err) < 0)
        return -1;
    return search_jobs(&(struct search){showing->db, *filter, show_job, showing}, filter->id ? 0 : 1, err);
}

static int report_no_match(const char *id)
{
    if (!id)
        return command_fail(AUDIT_EXIT_NEGATIVE, "no job matches");
    return command_fail(AUDIT_EXIT_NEGATIVE, "no job with the id \"%s\" matches (%s)", id,
                        id[strspn(id, "0123456789")] ? "see lockgate audit list"
                                                     : "for a job's number, use --number");
}

int audit_show(int argc, char **argv)
{
    struct selection selection = {0};
    struct showing showing = {0};
    const char *number = NULL;
    const struct flag flags[] = {
        LOG_FLAGS(selection),
        OWNER_FLAGS(selection),
        {"number", "NUMBER", "the job with this number in `audit list`", .value = &number},
        {"json", NULL, "print it as `audit export` does", .on = &showing.json},
        {"code", NULL, "print only its code, as submitted", .on = &showing.code},
        {"file", "NAME", "print only this file of its result", .value = &showing.file},
    };
    const struct usage usage = {"audit show", "[ID]",
                                "Prints each job with this id or, without one, the latest job.\n"
                                "Exits 1 when there is none.",
                                flags, COUNT_OF(flags)};
    AUTO_STORE struct store store = {0};
    struct error err;
    int exit_code;
    int operand = options_parse(&usage, argc, argv, &exit_code);

    if (operand < 0)
        return exit_code;
    if (argc - operand > 1)
        return command_fail(EXIT_USAGE, "audit show takes one id");
    if (showing.json + showing.code + (showing.file != NULL) > 1)
        return command_fail(EXIT_USAGE, "give only one of --json, --code and --file");
    selection.filter.id = argv[operand];
    if ((number && selection_number("--number", number, 1, &selection.filter.number, &err) < 0) ||
        selection_open(&selection, &store, &err) < 0)
        return command_fail(AUDIT_EXIT_ERROR, "%s", err.message);
    showing.db = store.db;
    if (show(&showing, &selection.filter, &err) < 0)
        return command_fail(AUDIT_EXIT_ERROR, "%s", err.message);
    return showing.job_count > 0 ? audit_check_output(EXIT_SUCCESS) : report_no_match(selection.filter.id);
}
