#include "analyzer/check/script_report.h"

#include "analyzer/check/output.h"
#include "analyzer/check/sarif.h"
#include "analyzer/python/encoding.h"

int script_report_open(struct script_report *report, const json_t *rule_set, struct error *err)
{
    if (!(report->gate = gate_new(rule_set, err)))
        return -1;
    if (report->format == CHECK_AS_SARIF)
        report->sarif = sarif_new(gate_rules(report->gate));
    return 0;
}

static void explain(struct buffer *out, const char *name, struct bytes text, const struct verdict *verdict)
{
    FOR_EACH (expression, verdict->resolved) {
        AUTO_BUFFER struct buffer names = {0};

        FOR_EACH (each, expression->names)
            buffer_printf(&names, "%s%s", each > expression->names.items ? ", " : "", *each);
        output_line(out, "%s:%zu:%zu: %s -> %s", name, expression->line, expression->column, expression->text,
                    buffer_bytes(&names).data);
    }
    if (verdict->resolved.count > 0)
        buffer_append_string(out, "\n");
    output_findings(out, name, text, verdict->findings);
    buffer_printf(out, "verdict: %s\n", verdict->allowed ? "allow" : "reject");
}

static void append_json(struct buffer *out, const char *path, const struct verdict *verdict)
{
    AUTO_JSON json_t *line = json_pack("{so ss}", "file", json_text(bytes_of(path)), "verdict",
                                       verdict->allowed ? "allow" : "reject");

    output_json(out, fields_write(FIELDS(FIELD_LIST(verdict, findings, finding_fields)), verdict, line));
}

bool script_report_add(struct script_report *report, const char *path, struct bytes file, struct buffer *out)
{
    const char *name = string_is(path, "-") ? "<stdin>" : path;
    AUTO_BUFFER struct buffer decoded = {0};

    /* The gate finds the same bad byte, and gives its place. */
    if (file.length == SCRIPT_MAX_BYTES || encoding_decode(file, &decoded, IGNORE_ERROR) < 0) {
        buffer_clear(&decoded);
        buffer_append(&decoded, file.data, file.length);
    }
    struct gate_request request = {buffer_bytes(&decoded), .explain = report->format == CHECK_AS_EXPLANATION};
    AUTO_VERDICT struct verdict verdict = gate_check(report->gate, &request);

    switch (report->format) {
    case CHECK_AS_TEXT:
        output_findings(out, name, request.code, verdict.findings);
        break;
    case CHECK_AS_JSON:
        append_json(out, path, &verdict);
        break;
    case CHECK_AS_SARIF:
        sarif_add_findings(report->sarif, name, verdict.findings);
        break;
    case CHECK_AS_EXPLANATION:
        explain(out, name, request.code, &verdict);
        break;
    }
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
