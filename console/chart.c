#include "console/chart.h"

#include <inttypes.h>
#include <sys/param.h>

#include "audit/query/timestamp.h"
#include "common/clock.h"

#define PERCENT 100.0

enum {
    DECADE = 10,
    THOUSAND = 1000,
    MIN_SLOTS = 12, /* so that a short log does not get one huge bar */
    TIME_LABELS = 4
};

/* The colours are classes of report.css, and can be told apart with the common kinds of colour blindness. */
static const struct {
    const char *name;
    const char *colour;
} looks[SERIES_COUNT] = {
    [SERIES_GATE_CLEAN] = {"allowed", "blue"},    [SERIES_GATE_FLAGGED] = {"allowed with findings", "amber"},
    [SERIES_GATE_REJECTED] = {"rejected", "red"}, [SERIES_GATE_NONE] = {"refused before the gate", "purple"},
    [SERIES_GATE_OFF] = {"gate off", "grey"},     [SERIES_OK] = {"ok", "blue"},
    [SERIES_ERROR] = {"error", "amber"},          [SERIES_STOPPED] = {"timeout, limit or killed", "purple"},
    [SERIES_REJECTED] = {"rejected", "red"},      [SERIES_OTHER] = {"other", "grey"},
};

static const struct {
    int64_t seconds;
    const char *name;
    const char *time_format;
} units[] = {{SECONDS_PER_DAY, "day", "%Y-%m-%d"},
             {SECONDS_PER_HOUR, "hour", "%b %d %H:%M"},
             {SECONDS_PER_MINUTE, "minute", "%b %d %H:%M"},
             {1, "second", "%H:%M:%S"}};

void chart_append_count(struct buffer *out, const char *before, int64_t count, const char *after)
{
    int64_t scale = 1;

    while (count / scale >= THOUSAND)
        scale *= THOUSAND;
    buffer_printf(out, "%s%" PRId64, before, count / scale);
    while ((scale /= THOUSAND) > 0)
        buffer_printf(out, ",%03" PRId64, count / scale % THOUSAND);
    buffer_append_string(out, after);
}

/* A round, even number that the tallest bar does not exceed. */
static int64_t axis_top(const struct summary *summary, enum series first, enum series last)
{
    static const int64_t steps[] = {2, 4, 6, 8, 10};
    int64_t tallest = 0;

    for (size_t bucket = 0; bucket < summary->bucket_count; bucket++) {
        int64_t height = 0;

        for (enum series series = first; series <= last; series++)
            height += summary->buckets[bucket][series];
        tallest = MAX(tallest, height);
    }
    for (int64_t scale = 1;; scale *= DECADE)
        for (size_t i = 0; i < COUNT_OF(steps); i++)
            if (steps[i] * scale >= tallest)
                return steps[i] * scale;
}

static void append_bar(struct buffer *out, const struct summary *summary, size_t bucket, enum series first,
                       enum series last, int64_t top)
{
    const int64_t *counts = summary->buckets[bucket];

    buffer_printf(out, "<div title=\"%s",
                  timestamp_seconds(summary->start_us + (int64_t)bucket * summary->bucket_us).text);
    for (enum series series = first; series <= last; series++)
        if (counts[series] > 0)
            buffer_printf(out, "&#10;%s: %" PRId64, looks[series].name, counts[series]);
    buffer_append_string(out, "\">");
    for (enum series series = first; series <= last; series++)
        if (counts[series] > 0)
            buffer_printf(out, "<i class=%s style=\"height:%.2f%%\"></i>", looks[series].colour,
                          PERCENT * (double)counts[series] / (double)top);
    buffer_append_string(out, "</div>\n");
}

static void append_legend(struct buffer *out, const struct summary *summary, enum series first,
                          enum series last)
{
    for (enum series series = first; series <= last; series++) {
        if (summary->totals[series] == 0)
            continue;
        buffer_printf(out, "<span><i class=%s></i>%s ", looks[series].colour, looks[series].name);
        chart_append_count(out, "<b>", summary->totals[series], "</b></span>\n");
    }
}

void chart_append(struct buffer *out, const struct summary *summary, enum series first, enum series last)
{
    int64_t top = axis_top(summary, first, last);
    int64_t seconds = summary->bucket_us / US_PER_SECOND;
    size_t slots = roundup(MAX(summary->bucket_count, MIN_SLOTS), TIME_LABELS);
    size_t unit = 0;

    while (units[unit].seconds > seconds)
        unit++;
    buffer_append_string(out, "<figure><figcaption>");
    append_legend(out, summary, first, last);
    if (seconds == units[unit].seconds)
        buffer_printf(out, "<small>jobs per %s, UTC</small>", units[unit].name);
    else
        buffer_printf(out, "<small>jobs per %" PRId64 " %ss, UTC</small>", seconds / units[unit].seconds,
                      units[unit].name);
    buffer_append_string(out, "</figcaption>\n<div class=scale>");
    for (int64_t value = top; value >= 0; value -= top / 2)
        chart_append_count(out, "<span>", value, "</span>");
    buffer_append_string(out, "</div>\n<div class=bars>\n");
    for (size_t bucket = 0; bucket < slots; bucket++) {
        if (bucket < summary->bucket_count)
            append_bar(out, summary, bucket, first, last, top);
        else
            buffer_append_string(out, "<div></div>");
    }
    buffer_append_string(out, "</div>\n<div class=times>");
    for (size_t bucket = 0; bucket < slots; bucket += slots / TIME_LABELS)
        buffer_printf(out, "<span>%s</span>",
                      timestamp_format(summary->start_us + (int64_t)bucket * summary->bucket_us,
                                       units[unit].time_format)
                          .text);
    buffer_append_string(out, "</div></figure>\n");
}
