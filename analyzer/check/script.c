#include "analyzer/check/script.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/check/child_pool.h"
#include "analyzer/check/file_kind.h"
#include "analyzer/check/output.h"
#include "analyzer/check/printer.h"
#include "analyzer/compare.h"
#include "analyzer/rules/rule_set.h"
#include "common/log.h"
#include "common/text.h"
#include "config/rule_sources.h"

/* The types of the requests, and their parts. */
#define SCRIPT "script"         /* path, content */
#define UNREADABLE "unreadable" /* the error */
#define FINISH "finish"

#define SHELL_PACK "workspace"

struct checker {
    json_t *rule_set;
    json_t *shell_rule_set;      /* if that differs */
    struct script_report report; /* only a child opens it */
    struct child_pool children;
    struct printer printer;
    size_t checked;
    bool failed; /* a file could not be read */
};

static int prepare(void *context, struct error *err)
{
    struct checker *checker = context;

    return script_report_open(&checker->report, checker->rule_set, checker->shell_rule_set, err);
}

static int answer(void *context, struct message *request, struct link *parent, struct error *err)
{
    struct script_report *report = &((struct checker *)context)->report;
    AUTO_FREE char *first = xmemdup(message_part(request, 0));
    AUTO_BUFFER struct buffer out = {0};
    AUTO_JSON json_t *errors = json_array();
    enum printed_verdict verdict = PRINTED_NO_VERDICT;

    (void)err;
    if (message_is(request, SCRIPT))
        verdict = script_report_add(report, first, message_part(request, 1), &out, errors) ? PRINTED_ALLOW
                                                                                           : PRINTED_REJECT;
    else if (message_is(request, UNREADABLE))
        script_report_add_error(report, first);
    else
        script_report_finish(report, &out);
    printer_send(parent, verdict, &out);
    JSON_FOR_EACH (error, errors) {
        buffer_clear(&out);
        text_append_printable(&out, bytes_of(json_string_value(error)), false);
        printer_send(parent, PRINTED_ERROR, &out);
    }
    return 0;
}

static int receive(void *context, struct message *message, struct error *err)
{
    return printer_receive(&((struct checker *)context)->printer, message, err);
}

/* Where no rules are named, shell meets the pack of the only profiles that run it. */
static int load_rules(struct checker *checker, const char *const *paths, size_t count, struct error *err)
{
    const struct check_options *options = &checker->report.options;
    AUTO_ARENA struct arena memory = {0};
    size_t shell_count = 0;

    for (size_t i = 0; i < count && !options->rules; i++)
        shell_count += check_language_of(options, paths[i]) == LANGUAGE_BASH;
    checker->rule_set = rule_set_load_all(
        rule_sources_split(shell_count == count ? SHELL_PACK : options->rules, &memory), err);
    if (checker->rule_set && shell_count > 0 && shell_count < count)
        return (checker->shell_rule_set = rule_set_load(SHELL_PACK, err)) ? 0 : -1;
    return checker->rule_set ? 0 : -1;
}

static int checker_start(struct checker *checker, const char *const *paths, size_t count, struct error *err)
{
    const char *language = checker->report.options.language;

    if (language && names_find(language_names, bytes_of(language)) < 0)
        return error_set(err, "--language takes python or bash, not \"%s\"", language);
    if (load_rules(checker, paths, count, err) < 0)
        return -1;
    /* A SARIF log is one document, which one child builds. */
    checker->children = (struct child_pool){
        .task = {prepare, answer, receive, .context = checker},
        .size = checker->report.options.format == CHECK_AS_SARIF ? 1 : child_pool_best_size()};
    return child_pool_open(&checker->children, err);
}

static void checker_release(struct checker *checker)
{
    child_pool_release(&checker->children);
    json_decref(checker->rule_set);
    json_decref(checker->shell_rule_set);
}

/* The run goes on. From here down, a function fails only when the child has. */
static int report_unreadable(struct checker *checker, const struct error *cause, struct error *err)
{
    struct bytes message = bytes_of(cause->message);

    if (child_pool_wait(&checker->children, err) < 0)
        return -1;
    printer_flush(&checker->printer);
    command_fail(GATE_EXIT_ERROR, "%s", cause->message);
    checker->failed = true;
    return child_pool_ask(&checker->children, "report an error", message_bare_header(UNREADABLE), &message, 1,
                          err);
}

static bool has_failed(const struct checker *checker)
{
    return checker->failed || checker->printer.verdicts[PRINTED_ERROR] > 0;
}

static int check_file(struct checker *checker, const char *path, struct error *err)
{
    enum file_kind kind = file_kind_of(path);
    AUTO_BUFFER struct buffer file = {.cap = file_kind_max_bytes(kind)};
    bool is_stdin = string_is(path, "-");
    struct error cause;

    /* Much data is valid Python, and would be allowed. */
    if (kind == FILE_DATA) {
        error_format(
            &cause, 0,
            "%s: a %s file is data, not code; the files that can be checked are Python, .sh, .ipynb, .md "
            "and .jsonl",
            path, strrchr(path, '.'));
        return report_unreadable(checker, &cause, err);
    }

    int result = is_stdin ? buffer_read_fd(&file, STDIN_FILENO, &cause)
                          : buffer_read_file(&file, AT_FDCWD, path, &cause);

    if (result < 0 && cause.number != EFBIG) {
        if (is_stdin)
            error_format_prefix(&cause, "stdin");
        return report_unreadable(checker, &cause, err);
    }
    struct bytes parts[] = {bytes_of(path), buffer_bytes(&file)};
    checker->checked++;
    return child_pool_ask(&checker->children, is_stdin ? "stdin" : path, message_bare_header(SCRIPT), parts,
                          COUNT_OF(parts), err);
}

static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* A link to a file counts, and a broken one is an error. A pipe would never end. */
static bool is_script(const FTSENT *entry, bool wants_shell)
{
    enum file_kind kind = file_kind_of(entry->fts_name);
    struct stat status;

    return (wants_shell ? kind == FILE_SHELL_SCRIPT : kind == FILE_SCRIPT || kind == FILE_NOTEBOOK) &&
           (stat(entry->fts_path, &status) < 0 || S_ISREG(status.st_mode));
}

static int check_folder(struct checker *checker, char *path, struct error *err)
{
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_entries);
    bool wants_shell = check_language_of(&checker->report.options, path) == LANGUAGE_BASH;
    size_t before = checker->checked;
    struct error cause;
    int result = 0;

    for (FTSENT *entry; walk && result == 0 && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_D && entry->fts_level > 0 && entry->fts_name[0] == '.') {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) {
            error_format(&cause, 0, "read %s: %s", entry->fts_path, strerror(entry->fts_errno));
            result = report_unreadable(checker, &cause, err);
        } else if (is_script(entry, wants_shell)) {
            result = check_file(checker, entry->fts_path, err);
        }
    }
    if (walk)
        fts_close(walk);
    if (result < 0 || checker->checked > before)
        return result;
    error_format(&cause, 0, "%s holds no %s file that can be read (name .md and .jsonl files one by one)",
                 path, wants_shell ? ".sh" : ".py or .ipynb");
    return report_unreadable(checker, &cause, err);
}

static int check_path(struct checker *checker, char *path, struct error *err)
{
    struct stat status;
    bool is_found = !string_is(path, "-") && stat(path, &status) == 0;

    if (is_found && S_ISDIR(status.st_mode))
        return check_folder(checker, path, err);
    /* A pipe or a terminal can take any time, so what is known by now is shown first. */
    if (!(is_found && S_ISREG(status.st_mode)) && child_pool_wait(&checker->children, err) < 0)
        return -1;
    return check_file(checker, path, err);
}

int script_check_all(const struct check_options *options, char **paths, size_t count)
{
    CLEANUP(checker_release) struct checker checker = {.report.options = *options};
    struct error err;
    int result = checker_start(&checker, (const char *const *)paths, count, &err);

    for (size_t i = 0; i < count && result == 0; i++)
        result = check_path(&checker, paths[i], &err);
    if (result < 0 ||
        child_pool_ask(&checker.children, "finish the report", message_bare_header(FINISH), NULL, 0, &err) <
            0 ||
        child_pool_wait(&checker.children, &err) < 0)
        return printer_fail(&err);

    const size_t *verdicts = checker.printer.verdicts;
    if (options->format == CHECK_AS_TEXT && checker.checked > 0)
        printf("%zu allowed, %zu rejected\n", verdicts[PRINTED_ALLOW], verdicts[PRINTED_REJECT]);
    return printer_finish(&checker.printer, has_failed(&checker)       ? GATE_EXIT_ERROR
                                            : verdicts[PRINTED_REJECT] ? GATE_EXIT_REJECTED
                                                                       : 0);
}

int script_explain(const struct check_options *options, const char *path)
{
    CLEANUP(checker_release) struct checker checker = {.report.options = *options};
    struct error err;

    if (checker_start(&checker, &path, 1, &err) < 0 || check_file(&checker, path, &err) < 0 ||
        child_pool_wait(&checker.children, &err) < 0)
        return printer_fail(&err);
    return printer_finish(&checker.printer, has_failed(&checker) ? GATE_EXIT_ERROR : 0);
}
