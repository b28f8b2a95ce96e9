/* `lockgate audit export` */
#include <stdio.h>
#include <stdlib.h>

#include "audit/query/job_json.h"
#include "cli/audit/selection.h"
#include "cli/audit/subcommands.h"

static int export_job(void *db, const struct job *job, struct error *err)
{
    AUTO_CONTENT struct job_content content = {0};

    if (job_content_load(db, job, &content, err) < 0)
        return -1;
    job_json_print(job, &content);
    return ferror(stdout) != 0;
}

int audit_export(int argc, char **argv)
{
    struct selection selection = {0};
    const struct flag flags[] = {LOG_FLAGS(selection), FILTER_FLAGS(selection)};
    const struct usage usage = {
        "audit export", NULL, "Prints each job, with its code and result, as one line of JSON, oldest first.",
        flags, COUNT_OF(flags)};
    AUTO_STORE struct store store = {0};
    struct error err;
    int exit_code;

    if (options_parse(&usage, argc, argv, &exit_code) < 0)
        return exit_code;
    if (selection_open(&selection, &store, &err) < 0 ||
        search_jobs(&(struct search){store.db, selection.filter, export_job, store.db}, 0, &err) < 0)
        return command_fail(AUDIT_EXIT_ERROR, "%s", err.message);
    return audit_check_output(EXIT_SUCCESS);
}
