#include "console/audit_report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "audit/query/timestamp.h"
#include "common/clock.h"
#include "common/paths.h"
#include "common/text.h"
#include "console/chart.h"

#define TIME_FORMAT "%F %T"

enum {
    TOP_ROWS = 20,
    EXCERPT_LINES = 25,
    EXCERPT_BYTES = 2000
};

struct page {
    struct buffer out;
    struct database *db;
    struct summary summary;
};

enum cell_format {
    CELL_TEXT,
    CELL_COUNT,
    CELL_SECONDS
};

/* Lists of these end in {0}. */
struct column {
    const char *title;
    const char *key; /* in a tally */
    enum cell_format cell;
};

static const struct column rule_columns[] = {
    {"Rule", "name", CELL_TEXT},
    {"Action", "group", CELL_TEXT},
    {"Message", "message", CELL_TEXT},
    {"Jobs", "jobs", CELL_COUNT},
    {0},
};
static const struct column user_columns[] = {
    {"User", "name", CELL_TEXT},
    {"Tenant", "group", CELL_TEXT},
    {"Jobs", "jobs", CELL_COUNT},
    {"Rejected", "rejected", CELL_COUNT},
    {"Met a denial", "denied", CELL_COUNT},
    {"CPU seconds", "cpu_us", CELL_SECONDS},
    {0},
};
static const struct column status_columns[] = {
    {"Status", "name", CELL_TEXT}, {"Jobs", "jobs", CELL_COUNT}, {0}};

static void page_release(struct page *page)
{
    buffer_release(&page->out);
    summary_release(&page->summary);
}

/* The way in for users' text. `before` and `after` are markup. */
static void append_text(struct buffer *out, const char *before, const char *text, const char *after)
{
    buffer_append_string(out, before);
    text_append_markup(out, bytes_of(text));
    buffer_append_string(out, after);
}

static void append_cell(struct buffer *out, const json_t *tally, const struct column *column)
{
    const char *text = json_get_string(tally, column->key);

    if (column->cell == CELL_TEXT)
        append_text(out, "<td>", text, text[0] ? "" : "<small>none</small>");
    else if (column->cell == CELL_COUNT)
        chart_append_count(out, "<td class=n>", json_get_integer(tally, column->key), "");
    else
        buffer_printf(out, "<td class=n>%.2f", json_get_number(tally, column->key) / US_PER_SECOND);
}

static void append_remainder(struct buffer *out, const json_t *tallies)
{
    if (json_object_size(tallies) == 0)
        buffer_append_string(out, "<p>None.</p>\n");
    if (json_object_size(tallies) > TOP_ROWS)
        chart_append_count(out, "<p>And ", (int64_t)json_object_size(tallies) - TOP_ROWS, " more.</p>\n");
}

static void append_table(struct buffer *out, const char *title, json_t *tallies, const struct column *columns)
{
    AUTO_JSON json_t *top = summary_top(tallies, TOP_ROWS);

    buffer_printf(out, "<h2>%s</h2>\n", title);
    if (json_array_size(top) > 0) {
        buffer_append_string(out, "<div class=wide><table>\n<tr>");
        for (const struct column *column = columns; column->title; column++)
            buffer_printf(out, "<th%s>%s", column->cell == CELL_TEXT ? "" : " class=n", column->title);
        for (size_t i = 0; i < json_array_size(top); i++) {
            buffer_append_string(out, "\n<tr>");
            for (const struct column *column = columns; column->title; column++)
                append_cell(out, json_array_get(top, i), column);
        }
        buffer_append_string(out, "\n</table></div>\n");
    }
    append_remainder(out, tallies);
}

static void append_excerpt(struct buffer *out, struct bytes code)
{
    struct bytes excerpt = {code.data, 0};

    for (size_t lines = 0;
         excerpt.length < code.length && excerpt.length < EXCERPT_BYTES && lines < EXCERPT_LINES;)
        lines += code.data[excerpt.length++] == '\n';
    excerpt.length -= text_incomplete_tail(excerpt);
    buffer_append_string(out, "<pre>\n");
    text_append_markup(out, excerpt);
    buffer_append_string(out, excerpt.length < code.length ? "<small>&hellip;</small></pre>\n" : "</pre>\n");
}

static int append_example(void *context, const struct recorded_job *job, struct error *err)
{
    struct page *page = context;
    struct buffer *out = &page->out;
    AUTO_BODY struct body request = {0};

    if (body_load(page->db, job->admit.position, &request, err) < 0)
        return -1;
    buffer_printf(out, "<p>%s &middot; ", timestamp_format(job->admit.time_us, TIME_FORMAT).text);
    append_text(out, "<bdi>", job->admit.tenant, "</bdi>");
    if (job->admit.user[0])
        append_text(out, " / <bdi>", job->admit.user, "</bdi>");
    append_text(out, " &middot; ", recorded_job_status(job), " &middot; ");
    buffer_printf(out, "<code>lockgate audit show --number %" PRId64 "</code></p>\n", job->admit.position);
    if (request.count > 0)
        append_excerpt(out, request.parts[ADMIT_PART_CODE]);
    else
        buffer_append_string(out, "<p>Retention has removed its code.</p>\n");
    return 0;
}

static int append_denials(struct page *page, struct error *err)
{
    AUTO_JSON json_t *top = summary_top(page->summary.denials, TOP_ROWS);
    struct buffer *out = &page->out;

    buffer_append_string(
        out, "<h2>Passed the gate, denied by the sandbox</h2>\n"
             "<p>These are the rules still to write: the gate allowed the code, and the sandbox had to "
             "refuse something that it did. Each entry opens to its latest jobs.</p>\n");
    for (size_t i = 0; i < json_array_size(top); i++) {
        const json_t *tally = json_array_get(top, i);
        const json_t *examples = json_object_get(tally, "examples");
        int64_t jobs = json_get_integer(tally, "jobs");

        buffer_printf(out, "<details%s><summary>", i == 0 ? " open" : "");
        chart_append_count(out, "<span>", jobs, jobs == 1 ? " job</span>" : " jobs</span>");
        append_text(out, "", json_get_string(tally, "group"), " ");
        append_text(out, "<b>", json_get_string(tally, "name"), "</b></summary>\n");
        for (size_t j = 0; j < json_array_size(examples); j++) {
            struct filter one = {.number = json_integer_value(json_array_get(examples, j))};

            if (search_jobs(&(struct search){page->db, one, append_example, page}, 0, err) < 0)
                return -1;
        }
        buffer_append_string(out, "</details>\n");
    }
    append_remainder(out, page->summary.denials);
    return 0;
}

static int append_file(struct buffer *out, const char *name, struct error *err)
{
    AUTO_FREE char *path = paths_data(name, err);

    return path ? buffer_read_file(out, AT_FDCWD, path, err) : -1;
}

static void append_heading(struct buffer *out, const struct summary *summary, const struct filter *filter)
{
    struct timestamp since = timestamp_seconds(filter->since_us);
    struct timestamp until = timestamp_seconds(filter->until_us);
    const char *const conditions[][2] = {
        {"tenant", filter->tenant},
        {"user", filter->user},
        {"session", filter->session},
        {"status", filter->status},
        {"rule", filter->rule},
        {"since", filter->since_us ? since.text : NULL},
        {"until", filter->until_us ? until.text : NULL},
    };

    buffer_append_string(out, "</style>\n<h1>lockgate audit report</h1>\n<p>");
    if (summary->jobs > 0)
        buffer_printf(out, "%s to %s UTC", timestamp_format(summary->first_us, TIME_FORMAT).text,
                      timestamp_format(summary->last_us, TIME_FORMAT).text);
    else
        buffer_append_string(out, "No job matches");
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        if (conditions[i][1]) {
            buffer_printf(out, " &middot; %s ", conditions[i][0]);
            append_text(out, "<b>", conditions[i][1], "</b>");
        }
    }
    buffer_append_string(out, "</p>\n");
}

static int build_page(struct page *page, const struct filter *filter, struct error *err)
{
    const struct summary *summary = &page->summary;
    struct buffer *out = &page->out;

    if (summary_gather(&page->summary, page->db, filter, err) < 0 ||
        append_file(out, "console/report_head.html", err) < 0 ||
        append_file(out, "console/report.css", err) < 0)
        return -1;
    append_heading(out, summary, filter);
    if (summary->jobs == 0)
        return 0;
    chart_append_count(out, "<dl><div><dt>Jobs<dd>", summary->jobs, "</div>\n");
    chart_append_count(out, "<div><dt>Rejected by the gate<dd>", summary->totals[SERIES_GATE_REJECTED],
                       "</div>\n");
    chart_append_count(out, "<div><dt>Passed, then denied<dd>", summary->denied_jobs, "</div>\n");
    chart_append_count(out, "<div><dt>Users<dd>", (int64_t)json_object_size(summary->users), "</div></dl>\n");
    buffer_append_string(out, "<h2>Volume and verdicts</h2>\n");
    chart_append(out, summary, SERIES_GATE_CLEAN, SERIES_GATE_OFF);
    buffer_append_string(out, "<h2>Outcomes</h2>\n");
    chart_append(out, summary, SERIES_OK, SERIES_OTHER);
    if (append_denials(page, err) < 0)
        return -1;
    append_table(out, "Top rules", summary->rules, rule_columns);
    append_table(out, "Top users", summary->users, user_columns);
    append_table(out, "Statuses", summary->statuses, status_columns);
    return 0;
}

static int write_page(const char *path, struct bytes page, struct error *err)
{
    if (!path)
        return io_write_all(STDOUT_FILENO, page, err);

    /* It holds users' code, so it is as private as the log. */
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_system(err, "create %s", path);
    return io_write_all(fd, page, err) < 0 ? error_prefix(err, "%s", path) : 0;
}

int audit_report_write(struct database *db, const struct filter *filter, const char *path, struct error *err)
{
    CLEANUP(page_release) struct page page = {.db = db};

    return build_page(&page, filter, err) < 0 ? -1 : write_page(path, buffer_bytes(&page.out), err);
}
