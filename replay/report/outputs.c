#include "replay/report/outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"
#include "common/text.h"
#include "replay/report/report.h"

static const char *const form_names[FORM_COUNT + 1] = {"text", "json", "junit", "html", NULL};

/* -1 for an unknown one. */
static int form_of_stdout(const struct output_options *options)
{
    return options->format ? names_find(form_names, bytes_of(options->format)) : FORM_TEXT;
}

static int check_writable(const char *path, bool folder, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    struct stat st;
    bool exists = stat(path, &st) == 0;

    if (*path == '-' || !*path)
        return error_set(err, "\"%s\" is not a file name (--format chooses what goes to stdout)", path);
    if (exists && S_ISDIR(st.st_mode) != folder)
        return error_set(err, "%s is %s folder", path, folder ? "not a" : "a");
    if ((!exists && errno != ENOENT) || access(exists ? path : dirname(copy), W_OK) < 0)
        return error_system(err, "cannot write %s", path);
    return 0;
}

int outputs_check(const struct output_options *options, struct error *err)
{
    if (form_of_stdout(options) < 0)
        return error_set(err, "unknown format \"%s\" (did you mean \"%s\"?)", options->format,
                         text_nearest(options->format, form_names));
    for (enum output_form form = 0; form < FORM_COUNT; form++)
        if (options->paths[form] && check_writable(options->paths[form], false, err) < 0)
            return -1;
    return options->survivors ? check_writable(options->survivors, true, err) : 0;
}

/* NULL is stdout. */
static int write_file(const char *path, struct bytes content, struct error *err)
{
    AUTO_CLOSE int fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE) : -1;

    if (path && fd < 0)
        return error_system(err, "cannot write %s", path);
    if (io_write_all(path ? fd : STDOUT_FILENO, content, err) < 0)
        return error_prefix(err, "%s", path ? path : "stdout");
    return 0;
}

static int save_survivors(const char *folder, json_t *report, struct error *err)
{
    JSON_FOR_EACH (entry, json_object_get(report, "cases")) {
        if (!json_object_get(entry, "case_file"))
            continue;
        AUTO_FREE char *path = xasprintf("%s/%s.yaml", folder, json_get_string(entry, "id"));
        if (io_make_folders(AT_FDCWD, folder, ACCESSPERMS, err) < 0 ||
            write_file(path, json_get_bytes(entry, "case_file"), err) < 0)
            return -1;
        json_object_set_new(entry, "saved_as", json_text(bytes_of(path)));
    }
    return 0;
}

static int render_json(struct buffer *out, const json_t *report, struct error *err)
{
    /* ASCII, so that it is safe on a terminal too. */
    AUTO_FREE char *text = json_dumps(report, JSON_INDENT(1) | JSON_ENSURE_ASCII);

    if (!text)
        return error_set(err, "cannot encode the report");
    buffer_printf(out, "%s\n", text);
    return 0;
}

static int write_form(enum output_form form, const char *path, const json_t *report, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};

    if (form == FORM_TEXT)
        report_render_text(&content, report);
    else if (form == FORM_JUNIT)
        report_render_junit(&content, report);
    else if ((form == FORM_JSON ? render_json : report_render_html)(&content, report, err) < 0)
        return -1;
    return write_file(path, buffer_bytes(&content), err);
}

int outputs_write(const struct output_options *options, json_t *report, struct error *err)
{
    int result = options->survivors ? save_survivors(options->survivors, report, err) : 0;

    for (enum output_form form = 0; form < FORM_COUNT; form++)
        if (options->paths[form] && write_form(form, options->paths[form], report, err) < 0)
            result = -1;
    return write_form((enum output_form)form_of_stdout(options), NULL, report, err) < 0 ? -1 : result;
}
