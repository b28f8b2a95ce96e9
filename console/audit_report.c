#include "console/audit_report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/chain/stored_result.h"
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
    const char *template; /* what is left of data/report.html */
    struct buffer out;
    struct database *db;
    struct summary summary;
};

static void page_release(struct page *page)
{
    buffer_release(&page->out);
    summary_release(&page->summary);
}

/* Copies the template as far as `marker`, and returns the page, to append what stands in the marker's place.
 */
static struct buffer *fill(struct page *page, const char *marker)
{
    const char *found = strstr(page->template, marker);

    if (found) {
        buffer_append(&page->out, page->template, (size_t)(found - page->template));
        page->template = found + strlen(marker);
    }
    return &page->out;
}

/* The way in for users' text. `before` and `after` are markup. */
static void append_text(struct buffer *out, const char *before, const char *text, const char *after)
{
    buffer_append_string(out, before);
    text_append_markup(out, bytes_of(text));
    buffer_append_string(out, after);
}

static void append_row(struct buffer *out, const json_t *tally, const char *const *texts,
                       const char *const *numbers)
{
    buffer_append_string(out, "\n<tr>");
    for (; *texts; texts++) {
        const char *text = json_get_string(tally, *texts);

        append_text(out, "<td>", text, text[0] ? "" : "<small>none</small>");
    }
    for (; *numbers; numbers++) {
        if (strcmp(*numbers, "cpu_us") == 0)
            buffer_printf(out, "<td class=n>%.2f", json_get_number(tally, *numbers) / US_PER_SECOND);
        else
            chart_append_count(out, "<td class=n>", json_get_integer(tally, *numbers), "");
    }
}

static void append_remainder(struct buffer *out, const json_t *tallies)
{
    if (json_object_size(tallies) == 0)
        buffer_append_string(out, "<p>None.</p>\n");
    if (json_object_size(tallies) > TOP_ROWS)
        chart_append_count(out, "<p>And ", (int64_t)json_object_size(tallies) - TOP_ROWS, " more.</p>\n");
}

/* Fills the template's next table, or leaves it out if it has no rows. The lists name its columns in a tally.
 */
static void fill_table(struct page *page, json_t *tallies, const char *const *texts,
                       const char *const *numbers)
{
    AUTO_JSON json_t *top = summary_top(tallies, TOP_ROWS);
    size_t start = fill(page, "{table}")->length;
    struct buffer *out = fill(page, "{rows}");

    JSON_FOR_EACH (tally, top)
        append_row(out, tally, texts, numbers);
    fill(page, "{remainder}");
    if (json_array_size(top) == 0)
        out->length = start;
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

static void append_titled(struct buffer *out, const char *title, struct bytes text)
{
    if (text.length == 0)
        return;
    buffer_printf(out, "<p>%s</p>\n", title);
    append_excerpt(out, text);
}

/* What a workspace adds to the code. A `wait` has no code, only its process's output. */
static void append_outcome(struct buffer *out, enum operation op, const json_t *result)
{
    AUTO_BUFFER struct buffer programs = {.cap = EXCERPT_BYTES + 1};

    JSON_FOR_EACH (program, json_object_get(result, "programs")) {
        JSON_FOR_EACH (word, json_object_get(program, "argv"))
            buffer_printf(&programs, "%s%s", word_index > 0 ? " " : "",
                          json_is_string(word) ? json_string_value(word) : "");
        buffer_append_string(&programs, "\n");
    }
    append_titled(out, "Programs started:", buffer_bytes(&programs));
    if (op == OP_WAIT) {
        append_titled(out, "Stdout:", json_get_bytes(result, "stdout"));
        append_titled(out, "Stderr:", json_get_bytes(result, "stderr"));
    }
}

/* Nothing for a block of Python, the usual job. */
static void append_kind(struct buffer *out, const struct details *admitted)
{
    enum language language = details_request(admitted).language;

    if (details_is_end_of_workspace(admitted))
        buffer_append_string(out, " &middot; the end of a workspace");
    else if (details_operation(admitted) != OP_RUN)
        append_text(out, " &middot; ", admitted->op, "");
    if (language != LANGUAGE_PYTHON)
        append_text(out, " &middot; ", language_names[language], "");
}

static int append_example(void *context, const struct recorded_job *job, struct error *err)
{
    struct page *page = context;
    struct buffer *out = &page->out;
    AUTO_DETAILS struct details admitted = details_read(&job->admit);
    AUTO_BODY struct body request = {0};
    AUTO_BODY struct body reply = {0};
    enum operation op = details_operation(&admitted);

    if (body_load(page->db, job->admit.position, &request, err) < 0 ||
        body_load_first(page->db, job->finish.position, 1, &reply, err) < 0)
        return -1;
    buffer_printf(out, "<p>%s &middot; ", timestamp_format(job->admit.time_us, TIME_FORMAT).text);
    append_text(out, "<bdi>", job->admit.tenant, "</bdi>");
    if (job->admit.user[0])
        append_text(out, " / <bdi>", job->admit.user, "</bdi>");
    append_kind(out, &admitted);
    append_text(out, " &middot; ", recorded_job_status(job), " &middot; ");
    buffer_printf(out, "<code>lockgate audit show --number %" PRId64 "</code></p>\n", job->admit.position);
    if (operation_has_code(op) && request.count > 0)
        append_excerpt(out, request.parts[ADMIT_PART_CODE]);
    else if (operation_has_code(op))
        buffer_append_string(out, "<p>Retention has removed its code.</p>\n");

    AUTO_JSON json_t *result = stored_result_parse(body_part(&reply, 0));
    append_outcome(out, op, result);
    return 0;
}

static int append_denials(struct page *page, struct error *err)
{
    AUTO_JSON json_t *top = summary_top(page->summary.denials, TOP_ROWS);
    struct buffer *out = fill(page, "{denials}");

    JSON_FOR_EACH (tally, top) {
        int64_t jobs = json_get_integer(tally, "jobs");

        buffer_printf(out, "<details%s><summary>", tally_index == 0 ? " open" : "");
        chart_append_count(out, "<span>", jobs, jobs == 1 ? " job</span>" : " jobs</span>");
        append_text(out, "", json_get_string(tally, "group"), " ");
        append_text(out, "<b>", json_get_string(tally, "name"), "</b></summary>\n");
        JSON_FOR_EACH (example, json_object_get(tally, "examples")) {
            struct filter one = {.number = json_integer_value(example)};

            if (search_jobs(&(struct search){page->db, one, append_example, page}, 0, err) < 0)
                return -1;
        }
        buffer_append_string(out, "</details>\n");
    }
    append_remainder(out, page->summary.denials);
    return 0;
}

static void append_scope(struct buffer *out, const struct summary *summary, const struct filter *filter)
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
}

static int build_page(struct page *page, const char *style, const struct filter *filter, struct error *err)
{
    const struct summary *summary = &page->summary;

    if (summary_gather(&page->summary, page->db, filter, err) < 0)
        return -1;
    buffer_append_string(fill(page, "{style}"), style);
    append_scope(fill(page, "{scope}"), summary, filter);
    fill(page, "{end if empty}");
    if (summary->jobs == 0)
        return 0;
    chart_append_count(fill(page, "{jobs}"), "", summary->jobs, "");
    chart_append_count(fill(page, "{rejected}"), "", summary->totals[SERIES_GATE_REJECTED], "");
    chart_append_count(fill(page, "{denied}"), "", summary->denied_jobs, "");
    chart_append_count(fill(page, "{users}"), "", (int64_t)json_object_size(summary->users), "");
    chart_append(fill(page, "{verdicts}"), summary, SERIES_GATE_CLEAN, SERIES_GATE_OFF);
    chart_append(fill(page, "{outcomes}"), summary, SERIES_OK, SERIES_OTHER);
    if (append_denials(page, err) < 0)
        return -1;
    fill_table(page, summary->rules, WORDS("name", "group", "message"), WORDS("jobs"));

    size_t before_programs = fill(page, "{if programs}")->length;
    fill_table(page, summary->programs, WORDS("name"), WORDS("jobs", "starts"));
    if (json_object_size(summary->programs) == 0)
        page->out.length = before_programs;
    fill_table(page, summary->users, WORDS("name", "group"), WORDS("jobs", "rejected", "denied", "cpu_us"));
    fill_table(page, summary->statuses, WORDS("name"), WORDS("jobs"));
    return 0;
}

int audit_report_write(struct store *store, const struct filter *filter, const char *path, struct error *err)
{
    AUTO_FREE char *template = paths_read_data("console/report.html", err);
    AUTO_FREE char *style = template ? paths_read_data("console/report.css", err) : NULL;
    CLEANUP(page_release) struct page page = {.template = template};
    struct stat st;

    if (!style)
        return -1;
    /* It holds users' code, so it is as private as the log. An earlier page stays until this one is made. */
    AUTO_CLOSE int file = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (path && (file < 0 || fstat(file, &st) < 0))
        return error_system(err, "create %s", path);
    if (store_open_reader(store, err) < 0)
        return -1;
    page.db = store->db;
    if (build_page(&page, style, filter, err) < 0)
        return -1;
    if (!path)
        return io_write_all(STDOUT_FILENO, buffer_bytes(&page.out), err);
    if (S_ISREG(st.st_mode) && ftruncate(file, 0) < 0)
        return error_system(err, "empty %s", path);
    return io_write_all(file, buffer_bytes(&page.out), err) < 0 ? error_prefix(err, "%s", path) : 0;
}
