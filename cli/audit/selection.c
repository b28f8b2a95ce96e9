#include "cli/audit/selection.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "audit/query/moment.h"
#include "common/clock.h"
#include "common/text.h"
#include "config/state_folder.h"

enum {
    DECIMAL = 10
};

static const char *const statuses[] = {"ok",          "error",     "rejected", "timeout", "limit",
                                       "killed",      "cancelled", "lost",     "invalid", "throttled",
                                       "unavailable", "running",   NULL};

static int check_status(const char *status, struct error *err)
{
    const char *nearest = text_nearest(status, statuses);

    return strcmp(status, nearest) == 0
               ? 0
               : error_set(err, "unknown status \"%s\" (did you mean \"%s\"?)", status, nearest);
}

int selection_open(struct selection *selection, struct store *store, struct error *err)
{
    struct filter *filter = &selection->filter;
    int64_t now_us = clock_wall_us();

    if (filter->status && check_status(filter->status, err) < 0)
        return -1;
    if (selection->since && moment_parse(selection->since, now_us, &filter->since_us, err) < 0)
        return error_prefix(err, "--since");
    if (selection->until && moment_parse(selection->until, now_us, &filter->until_us, err) < 0)
        return error_prefix(err, "--until");
    if (selection->until && filter->since_us > filter->until_us)
        return error_set(err, "--since %s is later than --until %s", selection->since, selection->until);

    AUTO_FREE char *state = state_path(selection->state, err);
    return state ? store_open_reader(store, state, selection->postgres, err) : -1;
}

int selection_number(const char *flag, const char *text, int64_t least, int64_t *number, struct error *err)
{
    char *end;

    errno = 0;
    *number = strtoimax(text, &end, DECIMAL);
    if (errno || end == text || *end || *number < least)
        return error_set(err, "%s needs a whole number from %" PRId64 ", not \"%s\"", flag, least, text);
    return 0;
}
