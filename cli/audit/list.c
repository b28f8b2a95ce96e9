/* `lockgate audit list` */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <utf8proc.h>

#include "audit/query/follower.h"
#include "audit/query/job_json.h"
#include "audit/query/moment.h"
#include "cli/audit/selection.h"
#include "cli/audit/subcommands.h"
#include "common/text.h"

#define DEFAULT_LIMIT "50"

enum {
    FOLLOW_POLL_MS = 200,
    HELD_ROWS = 200, /* measured together, before any is printed */
    PREVIEW_BYTES = 48
};

enum column {
    NUMBER,
    TIME,
    TENANT,
    USER,
    ID,
    STATUS,
    RULES,
    CODE,
    COLUMN_COUNT
};

static const char *const titles[COLUMN_COUNT] = {"NUMBER", "TIME",   "TENANT", "USER",
                                                 "ID",     "STATUS", "RULES",  "CODE"};

struct listing {
    struct database *db;
    bool json;
    int64_t job_count;
    char *cells[HELD_ROWS][COLUMN_COUNT];
    size_t row_count;
    size_t widths[COLUMN_COUNT];
};

/* Of valid UTF-8, in a terminal's columns. */
static size_t width_of(const char *text)
{
    size_t width = 0;
    int32_t code;

    for (utf8proc_ssize_t size; *text && (size = utf8proc_iterate((const uint8_t *)text, -1, &code)) > 0;
         text += size)
        width += (size_t)utf8proc_charwidth(code);
    return width;
}

static void flush_rows(struct listing *listing)
{
    for (size_t row = 0; row < listing->row_count; row++) {
        for (size_t column = 0; column < COLUMN_COUNT; column++) {
            AUTO_FREE char *cell = listing->cells[row][column];

            if (column == CODE)
                puts(cell);
            else
                printf("%s%*s  ", cell, (int)(listing->widths[column] - width_of(cell)), "");
        }
    }
    listing->row_count = 0;
    fflush(stdout);
}

static void add_row(struct listing *listing, const char *const texts[COLUMN_COUNT])
{
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        AUTO_BUFFER struct buffer cell = {0};

        text_append_printable(&cell, bytes_of(texts[column][0] ? texts[column] : "-"), false);
        listing->widths[column] = MAX(listing->widths[column], width_of(cell.data));
        listing->cells[listing->row_count][column] = buffer_take(&cell);
    }
    if (++listing->row_count == HELD_ROWS)
        flush_rows(listing);
}

static void append_rules(struct buffer *out, const json_t *findings)
{
    const char *first = json_get_string(json_array_get(findings, 0), "rule");
    AUTO_JSON json_t *rules = json_object();

    for (size_t i = 0; i < json_array_size(findings); i++)
        json_object_set_new(rules, json_get_string(json_array_get(findings, i), "rule"), json_true());
    buffer_append_string(out, first);
    if (json_object_size(rules) > 1)
        buffer_printf(out, "+%zu", json_object_size(rules) - 1);
}

static void append_preview(struct buffer *out, const json_t *details, const struct body *request)
{
    const char *op = json_get_string(details, "op");

    if (strcmp(op, "run") != 0 || request->count == 0) {
        buffer_printf(out, "(%s)", strcmp(op, "run") == 0 ? "removed" : op);
        return;
    }

    const char *code = request->parts[CODE_PART].data;
    code += strspn(code, " \t\r\n");

    struct bytes line = {code, MIN(strcspn(code, "\r\n"), PREVIEW_BYTES)};
    line.length -= text_incomplete_tail(line);
    buffer_append(out, line.data, line.length);
    code += line.length;
    if (code[strspn(code, " \t\r\n")])
        buffer_append_string(out, " ...");
}

static int list_job(void *context, const struct job *job, struct error *err)
{
    struct listing *listing = context;

    if (listing->job_count++ == 0 && !listing->json)
        add_row(listing, titles);
    if (listing->json) {
        job_json_print(job, NULL);
        return ferror(stdout) != 0;
    }

    AUTO_JSON json_t *details = record_details(&job->admit);
    AUTO_FREE char *number = xasprintf("%" PRId64, job->admit.position);
    AUTO_BUFFER struct buffer rules = {0};
    AUTO_BUFFER struct buffer preview = {0};
    AUTO_BODY struct body request = {0};
    struct moment time = moment_seconds(job->admit.time_us);

    if (body_load(listing->db, job->admit.position, &request, err) < 0)
        return -1;
    append_rules(&rules, json_object_get(details, "findings"));
    append_preview(&preview, details, &request);
    add_row(listing,
            (const char *[]){number, time.text, job->admit.tenant, job->admit.user, job->admit.id,
                             job_status(job), buffer_bytes(&rules).data, buffer_bytes(&preview).data});
    return ferror(stdout) != 0;
}

/* Ends when nobody reads the output any more. */
static int follow(const struct search *search, struct listing *listing, int64_t limit, struct error *err)
{
    CLEANUP(follower_release) struct follower follower = {.search = *search};
    struct pollfd output = {.fd = STDOUT_FILENO};

    if (search->filter.status && strcmp(search->filter.status, "running") == 0)
        return error_set(err,
                         "--follow prints jobs as they finish, so it cannot show those that are running");
    if (follower_start(&follower, limit, err) < 0)
        return -1;
    for (flush_rows(listing); !ferror(stdout) && poll(&output, 1, FOLLOW_POLL_MS) <= 0; flush_rows(listing))
        if (follower_poll(&follower, err) < 0)
            return -1;
    return 0;
}

int audit_list(int argc, char **argv)
{
    struct selection selection = {0};
    struct listing listing = {0};
    const char *limit_text = NULL;
    bool following = false;
    const struct flag flags[] = {
        LOG_FLAGS(selection),
        FILTER_FLAGS(selection),
        {"limit", "COUNT", "list this many (default: " DEFAULT_LIMIT "; 0 for all)", .value = &limit_text,
         .letter = 'n'},
        {"follow", NULL, "then print each job as it finishes", .on = &following, .letter = 'f'},
        {"json", NULL, "one line of JSON for each job, without its code and result", .on = &listing.json},
    };
    const struct usage usage = {"audit list", NULL, "Lists the latest jobs that match, oldest first.", flags,
                                COUNT_OF(flags)};
    AUTO_STORE struct store store = {0};
    struct error err;
    int64_t limit;
    int exit_code;

    if (options_parse(&usage, argc, argv, &exit_code) < 0)
        return exit_code;
    if (selection_number("--limit", limit_text ? limit_text : DEFAULT_LIMIT, 0, &limit, &err) < 0 ||
        selection_open(&selection, &store, &err) < 0)
        return command_fail(AUDIT_EXIT_ERROR, "%s", err.message);
    listing.db = store.db;

    struct search search = {store.db, selection.filter, list_job, &listing};
    int result = following ? follow(&search, &listing, limit, &err) : search_jobs(&search, limit, &err);
    flush_rows(&listing);
    if (result < 0)
        return command_fail(AUDIT_EXIT_ERROR, "%s", err.message);
    if (!following && listing.job_count == 0 && !listing.json)
        fputs("No job matches.\n", stderr);
    if (!following && !limit_text && listing.job_count == limit)
        fputs("These are the latest " DEFAULT_LIMIT ". --limit 0 lists all.\n", stderr);
    return audit_check_output(EXIT_SUCCESS);
}
