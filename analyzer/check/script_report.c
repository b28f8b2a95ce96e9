#include "analyzer/check/script_report.h"

#include "analyzer/check/finding_text.h"
#include "analyzer/check/output.h"
#include "analyzer/check/sarif.h"
#include "analyzer/python/encoding.h"

/* What has been found in one file so far. */
struct file_report {
    struct script_report *report;
    const char *name;
    enum file_kind kind;
    struct buffer *out;
    struct buffer findings_text; /* an explanation shows them after the names */
    json_t *findings;
    json_t *errors;
    struct gate *gate;
};

enum language check_language_of(const struct check_options *options, const char *path)
{
    bool is_shell = options->language ? string_is(options->language, language_names[LANGUAGE_BASH])
                                      : file_kind_of(path) == FILE_SHELL_SCRIPT;

    return is_shell ? LANGUAGE_BASH : LANGUAGE_PYTHON;
}

int script_report_open(struct script_report *report, const json_t *rule_set, const json_t *shell_rule_set,
                       struct error *err)
{
    if (!(report->gate = gate_new(rule_set, err)) ||
        (shell_rule_set && !(report->shell_gate = gate_new(shell_rule_set, err))))
        return -1;
    if (report->options.format == CHECK_AS_SARIF)
        report->sarif =
            sarif_new(gate_rules(report->gate), report->shell_gate ? gate_rules(report->shell_gate) : NULL);
    return 0;
}

static void set_count(json_t *object, const char *key, size_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

/* Where code is inside a JSON string, its own lines are not the file's. */
static void add_inner_place(json_t *object, enum file_kind kind, const struct place *place)
{
    if (place->cell) {
        set_count(object, "cell", place->cell);
        set_count(object, "cell_line", place->in_block.line);
        set_count(object, "cell_column", place->in_block.column);
    } else if (kind == FILE_JSON_LINES && place->in_block.line) {
        set_count(object, "code_line", place->in_block.line);
        set_count(object, "code_column", place->in_block.column);
    }
}

static json_t *finding_json(enum file_kind kind, const struct placed_finding *placed)
{
    json_t *finding = fields_write(finding_fields, &placed->finding, json_object());

    add_inner_place(finding, kind, &placed->start);
    JSON_FOR_EACH (step, json_object_get(finding, "trace"))
        add_inner_place(step, kind, &placed->steps[step_index]);
    return finding;
}

static void on_finding(void *context, const struct placed_finding *placed)
{
    struct file_report *file = context;

    if (file->report->options.format == CHECK_AS_JSON)
        json_array_append_new(file->findings, finding_json(file->kind, placed));
    else if (file->report->sarif)
        sarif_add_finding(file->report->sarif, gate_rules(file->gate), file->name, placed);
    else
        finding_text_append(&file->findings_text, file->name, placed);
}

static void on_resolved(void *context, struct position in_file, const struct resolved_expression *expression)
{
    struct file_report *file = context;
    AUTO_BUFFER struct buffer names = {0};

    FOR_EACH (each, expression->names)
        buffer_printf(&names, "%s%s", each > expression->names.items ? ", " : "", *each);
    output_line(file->out, "%s:%zu:%zu: %s -> %s", file->name, in_file.line, in_file.column, expression->text,
                buffer_bytes(&names).data);
}

static void on_error(void *context, struct position in_file, const char *cause)
{
    struct file_report *file = context;
    AUTO_FREE char *message = xasprintf("%s:%zu:%zu: %s", file->name, in_file.line, in_file.column, cause);

    json_array_append_new(file->errors, json_text(bytes_of(message)));
    script_report_add_error(file->report, message);
}

static void append_json(const struct file_report *file, const char *path, struct file_verdict verdict)
{
    AUTO_JSON json_t *line = json_pack("{so ss sO}", "file", json_text(bytes_of(path)), "verdict",
                                       verdict.allowed ? "allow" : "reject", "findings", file->findings);

    if (file->kind != FILE_SCRIPT)
        set_count(line, "blocks", verdict.block_count);
    if (json_array_size(file->errors) > 0)
        json_object_set(line, "errors", file->errors);
    output_json(file->out, line);
}

/* A notebook and JSON lines are also valid Python, which does nothing. */
static enum file_kind kind_of(const char *path, struct bytes content)
{
    enum file_kind kind = file_kind_of(path);
    AUTO_BUFFER struct buffer decoded = {0};

    if (kind != FILE_UNMARKED)
        return kind == FILE_SHELL_SCRIPT ? FILE_SCRIPT : kind;
    /* It has been cut short, and must stay too large. */
    if (content.length >= file_kind_max_bytes(kind))
        return FILE_SCRIPT;
    if (encoding_is_utf16(content) && encoding_decode(content, &decoded, IGNORE_ERROR) == 0)
        content = buffer_bytes(&decoded);
    if (notebook_is_recognised(content))
        return FILE_NOTEBOOK;
    return json_lines_are_recognised(content) ? FILE_JSON_LINES : FILE_SCRIPT;
}

bool script_report_add(struct script_report *report, const char *path, struct bytes file, struct buffer *out,
                       json_t *errors)
{
    const struct check_options *options = &report->options;
    AUTO_JSON json_t *findings = json_array();
    enum language language = check_language_of(options, path);
    struct file_report found = {report,
                                string_is(path, "-") ? "<stdin>" : path,
                                kind_of(path, file),
                                out,
                                .findings = findings,
                                .errors = errors,
                                .gate = language == LANGUAGE_BASH && report->shell_gate ? report->shell_gate
                                                                                        : report->gate};
    struct file_check check = {
        .gate = found.gate,
        .request = {.language = language,
                    .user = options->user,
                    .tenant = options->tenant,
                    .explain = options->format == CHECK_AS_EXPLANATION},
        .on_finding = on_finding,
        .on_resolved = on_resolved,
        .on_error = on_error,
        .context = &found,
    };
    size_t before = out->length;
    struct file_verdict verdict = file_check_run(&check, found.kind, file);

    if (out->length > before)
        buffer_append_string(out, "\n");
    buffer_append(out, found.findings_text.data, found.findings_text.length);
    buffer_release(&found.findings_text);
    if (options->format == CHECK_AS_JSON)
        append_json(&found, path, verdict);
    if (options->format == CHECK_AS_EXPLANATION)
        buffer_printf(out, "verdict: %s\n", verdict.allowed ? "allow" : "reject");
    return verdict.allowed;
}

void script_report_add_error(struct script_report *report, const char *message)
{
    if (report->sarif)
        sarif_add_error(report->sarif, message);
}

void script_report_finish(const struct script_report *report, struct buffer *out)
{
    if (report->sarif)
        output_json(out, report->sarif);
}
