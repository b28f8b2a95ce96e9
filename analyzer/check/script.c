#include "analyzer/check/script.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/check/output.h"
#include "analyzer/check/sarif.h"
#include "analyzer/python/encoding.h"
#include "common/log.h"

struct script {
    const char *name;
    struct buffer text; /* as UTF-8, unless it could not be decoded */
    struct verdict verdict;
};

struct checker {
    struct gate *gate;
    bool as_json;
    json_t *sarif;
    size_t checked;
    size_t rejected;
    bool failed;
};

static int script_check(struct script *script, struct gate *gate, const char *path, bool explain,
                        struct error *err)
{
    /* Room for UTF-16. What does not fit is still too large for the gate, which says so. */
    AUTO_BUFFER struct buffer file = {.cap = 2 * UNIT_MAX_BYTES + KIB};
    bool is_stdin = strcmp(path, "-") == 0;

    script->name = is_stdin ? "<stdin>" : path;
    if ((is_stdin ? buffer_read_fd(&file, STDIN_FILENO, err) : buffer_read_file(&file, AT_FDCWD, path, err)) <
            0 &&
        err->number != EFBIG)
        return is_stdin ? error_prefix(err, "stdin") : -1;
    /* The gate finds the same bad byte, and gives its place. */
    if (file.length == file.cap || encoding_decode(buffer_bytes(&file), &script->text, IGNORE_ERROR) < 0) {
        buffer_clear(&script->text);
        buffer_append(&script->text, file.data, file.length);
    }
    script->verdict =
        gate_check(gate, &(struct gate_request){.code = buffer_bytes(&script->text), .explain = explain});
    return 0;
}

static void script_release(struct script *script)
{
    buffer_release(&script->text);
    gate_verdict_release(&script->verdict);
}

int script_explain(struct gate *gate, const char *path)
{
    CLEANUP(script_release) struct script script = {0};
    struct error err;

    if (script_check(&script, gate, path, true, &err) < 0)
        return command_fail(GATE_EXIT_ERROR, "%s", err.message);
    FOR_EACH (expression, script.verdict.resolved) {
        AUTO_BUFFER struct buffer names = {0};

        FOR_EACH (name, expression->names)
            buffer_printf(&names, "%s%s", name > expression->names.items ? ", " : "", *name);
        output_line("%s:%zu:%zu: %s -> %s", script.name, expression->line, expression->column,
                    expression->text, buffer_bytes(&names).data);
    }
    if (script.verdict.resolved.count > 0)
        putchar('\n');
    output_findings(script.name, buffer_bytes(&script.text), script.verdict.findings);
    printf("verdict: %s\n", script.verdict.allowed ? "allow" : "reject");
    return output_finish(0);
}

static void report_error(struct checker *checker, const struct error *err)
{
    fflush(stdout);
    command_fail(GATE_EXIT_ERROR, "%s", err->message);
    if (checker->sarif)
        sarif_add_error(checker->sarif, err);
    checker->failed = true;
}

static void check_file(struct checker *checker, const char *path)
{
    CLEANUP(script_release) struct script script = {0};
    struct error err;

    if (script_check(&script, checker->gate, path, false, &err) < 0) {
        report_error(checker, &err);
        return;
    }
    checker->checked++;
    checker->rejected += !script.verdict.allowed;
    if (checker->sarif) {
        sarif_add_findings(checker->sarif, script.name, script.verdict.findings);
    } else if (checker->as_json) {
        AUTO_JSON json_t *line = json_pack("{so ss}", "file", json_text(bytes_of(path)), "verdict",
                                           script.verdict.allowed ? "allow" : "reject");

        output_json(
            fields_write(FIELDS(FIELD_LIST(verdict, findings, finding_fields)), &script.verdict, line));
    } else {
        output_findings(script.name, buffer_bytes(&script.text), script.verdict.findings);
    }
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* A link to a file counts, and a broken one is an error. A pipe would never end. */
static bool is_script(const FTSENT *entry)
{
    struct stat status;

    return glob_matches("*.py", bytes_of(entry->fts_name)) &&
           (stat(entry->fts_path, &status) < 0 || S_ISREG(status.st_mode));
}

static void check_folder(struct checker *checker, char *path)
{
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_entries);
    size_t before = checker->checked;
    struct error err;

    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D && entry->fts_level > 0 && entry->fts_name[0] == '.') {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
            error_format(&err, 0, "read %s: %s", entry->fts_path, strerror(entry->fts_errno));
            report_error(checker, &err);
        } else if (is_script(entry)) {
            check_file(checker, entry->fts_path);
        }
    }
    if (walk)
        fts_close(walk);
    if (checker->checked > before)
        return;
    error_format(&err, 0, "%s holds no .py file that can be read", path);
    report_error(checker, &err);
}

int script_check_all(struct gate *gate, char **paths, size_t count, enum check_format format)
{
    AUTO_JSON json_t *sarif = format == CHECK_AS_SARIF ? sarif_new(gate_rules(gate)) : NULL;
    struct checker checker = {.gate = gate, .as_json = format == CHECK_AS_JSON, .sarif = sarif};
    struct stat status;

    for (size_t i = 0; i < count; i++) {
        if (strcmp(paths[i], "-") != 0 && stat(paths[i], &status) == 0 && S_ISDIR(status.st_mode))
            check_folder(&checker, paths[i]);
        else
            check_file(&checker, paths[i]);
    }
    if (sarif)
        output_json(sarif);
    else if (!checker.as_json && checker.checked > 0)
        printf("%zu allowed, %zu rejected\n", checker.checked - checker.rejected, checker.rejected);
    return output_finish(checker.failed ? GATE_EXIT_ERROR : checker.rejected ? GATE_EXIT_REJECTED : 0);
}
