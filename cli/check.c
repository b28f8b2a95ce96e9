/* lockgate check */
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/check/sarif.h"
#include "analyzer/globs.h"
#include "analyzer/rules/rule_set.h"
#include "cli/commands.h"
#include "cli/options.h"

static const char *const formats[] = {"text", "json", "sarif", NULL};

struct checker {
    struct gate *gate;
    bool as_json;
    json_t *sarif;
    size_t checked;
    size_t rejected;
    bool failed;
};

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
    AUTO_SCRIPT struct script script = {0};
    struct error err;

    if (script_check(&script, checker->gate, path, false, &err) < 0) {
        report_error(checker, &err);
        return;
    }
    bool allowed = json_get_bool(script.verdict, "allowed");
    checker->checked++;
    checker->rejected += !allowed;
    if (checker->sarif) {
        sarif_add_findings(checker->sarif, &script);
    } else if (checker->as_json) {
        AUTO_JSON json_t *line =
            json_pack("{so ss sO}", "file", json_text(bytes_of(path)), "verdict",
                      allowed ? "allow" : "reject", "findings", json_object_get(script.verdict, "findings"));

        gate_print_json(line);
    } else {
        script_print_findings(&script);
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

static void check_operand(struct checker *checker, char *path)
{
    struct stat status;

    if (strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        check_folder(checker, path);
    else
        check_file(checker, path);
}

int command_check(int argc, char **argv)
{
    const char *rules = NULL;
    const char *format = "text";
    const struct flag flags[] = {
        {"rules", "PATH", "a rule file, a folder of them, or a shipped pack: default or strict",
         .value = &rules},
        {"format", "NAME", "text (the default), json (one line for each file) or sarif", .value = &format},
    };
    const struct usage usage = {"check", "FILE...",
                                "Applies the rules to Python files without running them. A folder stands for "
                                "the .py files beneath it,\n"
                                "outside hidden folders, and - for stdin. Exits 0 if all are allowed, 1 if "
                                "one is rejected, 2 on an error.",
                                flags, COUNT_OF(flags)};
    struct error err;
    int exit_code;
    int first = options_parse(&usage, argc, argv, &exit_code);

    if (first < 0)
        return exit_code;
    if (!string_in(format, formats))
        return command_fail(EXIT_USAGE, "--format takes text, json or sarif, not \"%s\"", format);
    if (first == argc)
        return command_fail(EXIT_USAGE, "name a file or a folder to check, or - for stdin");

    AUTO_JSON json_t *set = rule_set_load(rules, &err);
    AUTO_GATE struct gate *gate = set ? gate_new(set, &err) : NULL;
    if (!gate)
        return command_fail(GATE_EXIT_ERROR, "%s", err.message);

    AUTO_JSON json_t *sarif = string_is(format, "sarif") ? sarif_new(set) : NULL;
    struct checker checker = {.gate = gate, .as_json = string_is(format, "json"), .sarif = sarif};
    for (int i = first; i < argc; i++)
        check_operand(&checker, argv[i]);
    if (sarif)
        gate_print_json(sarif);
    else if (!checker.as_json && checker.checked > 0)
        printf("%zu allowed, %zu rejected\n", checker.checked - checker.rejected, checker.rejected);
    return gate_finish_output(checker.failed ? GATE_EXIT_ERROR : checker.rejected ? GATE_EXIT_REJECTED : 0);
}
