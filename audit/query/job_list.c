#include "audit/query/job_list.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <utf8proc.h>

#include "audit/query/job_json.h"
#include "audit/query/timestamp.h"
#include "common/table.h"
#include "common/text.h"

enum {
    FOLLOW_POLL_MS = 200,
    HELD_ROWS = 200, /* measured together, before any is printed */
    PREVIEW_BYTES = 48,
    COLUMN_COUNT = 8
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

            if (column == COLUMN_COUNT - 1)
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

/* The first rule that fired, and how many others did. */
static void append_rules(struct buffer *out, const struct details *admitted)
{
    CLEANUP(table_clear) struct table seen = {0};
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(admitted->findings); i++) {
        struct bytes rule = bytes_of(details_finding(admitted, i).rule);

        count += !table_get(&seen, rule);
        table_put(&seen, rule, &seen);
    }
    buffer_append_string(out, details_finding(admitted, 0).rule);
    if (count > 1)
        buffer_printf(out, "+%zu", count - 1);
}

static void append_first_line(struct buffer *out, const char *code)
{
    code += strspn(code, " \t\r\n");

    struct bytes line = {code, MIN(strcspn(code, "\r\n"), PREVIEW_BYTES)};
    line.length -= text_incomplete_tail(line);
    buffer_append(out, line.data, line.length);
    code += line.length;
    if (code[strspn(code, " \t\r\n")])
        buffer_append_string(out, " ...");
}

static void append_preview(struct buffer *out, const struct details *admitted, const struct body *request)
{
    enum operation op = details_operation(admitted);
    struct request asked = details_request(admitted);

    if (details_is_end_of_workspace(admitted)) {
        buffer_append_string(out, "(end of the workspace)");
    } else if (asked.process != 0) {
        buffer_printf(out, "(%s %" PRId64 "%s%s)", admitted->op, asked.process, *asked.signal ? " " : "",
                      asked.signal);
    } else if (!operation_has_code(op)) {
        buffer_printf(out, "(%s)", admitted->op);
    } else {
        if (op == OP_START || asked.language == LANGUAGE_BASH)
            buffer_printf(out, "(%s) ", op == OP_START ? admitted->op : language_names[LANGUAGE_BASH]);
        append_first_line(out, request->count > 0 ? request->parts[ADMIT_PART_CODE].data : "(removed)");
    }
}

static int list_job(void *context, const struct recorded_job *job, struct error *err)
{
    struct listing *listing = context;

    if (listing->job_count++ == 0 && !listing->json)
        add_row(listing, titles);
    if (listing->json) {
        job_json_print(job, NULL);
        return ferror(stdout) != 0;
    }

    AUTO_DETAILS struct details admitted = details_read(&job->admit);
    AUTO_FREE char *number = xasprintf("%" PRId64, job->admit.position);
    AUTO_BUFFER struct buffer rules = {0};
    AUTO_BUFFER struct buffer preview = {0};
    AUTO_BODY struct body request = {0};
    struct timestamp time = timestamp_seconds(job->admit.time_us);

    if (body_load_first(listing->db, job->admit.position, ADMIT_PART_CODE + 1, &request, err) < 0)
        return -1;
    append_rules(&rules, &admitted);
    if (recorded_job_has_verdict(job, GATE_NONE))
        buffer_append_string(&preview, "(refused)");
    else
        append_preview(&preview, &admitted, &request);
    add_row(listing, (const char *[]){number, time.text, job->admit.tenant, job->admit.user, job->admit.id,
                                      recorded_job_status(job), buffer_bytes(&rules).data,
                                      buffer_bytes(&preview).data});
    return ferror(stdout) != 0;
}

/* False once nobody reads the output any more. */
static bool wait_for_more(void *listing)
{
    struct pollfd output = {.fd = STDOUT_FILENO};

    flush_rows(listing);
    return !ferror(stdout) && poll(&output, 1, FOLLOW_POLL_MS) <= 0;
}

int64_t job_list(struct database *db, const struct filter *filter, const struct list_options *options,
                 struct error *err)
{
    struct listing listing = {.db = db, .json = options->json};
    struct search search = {db, *filter, list_job, &listing};

    if (options->follow && filter->status && strcmp(filter->status, STILL_RUNNING) == 0)
        return error_set(err,
                         "--follow prints jobs as they finish, so it cannot show those that are running");

    int result = options->follow ? search_follow(&search, options->limit, wait_for_more, err)
                                 : search_jobs(&search, options->limit, err);
    flush_rows(&listing);
    return result < 0 ? -1 : listing.job_count;
}
