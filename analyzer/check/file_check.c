#include "analyzer/check/file_check.h"

#include <stdlib.h>

#include "analyzer/findings.h"
#include "analyzer/python/encoding.h"
#include "analyzer/python/names/session_context.h"
#include "common/table.h"

/* For one file. */
enum {
    MAX_FINDINGS = 100000,
    MAX_ERRORS = 20,
    MAX_SESSIONS = 100000,
    /* Past these, a step of a trace that lies in an earlier block has no place. */
    MAX_KEPT_BLOCKS = 100000,
    MAX_KEPT_BYTES = UNIT_MAX_BYTES,
    MAX_STEP_SEARCHES = 1000000
};

/* For one block. */
enum {
    MAX_COMMANDS_SHOWN = 50
};

struct session {
    json_t *context;
    struct LIST_OF(struct placed_block) earlier;
    struct session *next;
};

struct file_run {
    const struct file_check *check;
    struct file_verdict verdict;
    struct line_index file;
    struct table sessions_by_name;
    struct session *sessions;
    size_t session_count;
    size_t finding_count;
    size_t error_count;
    size_t kept_blocks;
    size_t kept_bytes;
    size_t step_searches;
    struct arena memory;
};

/* One block on its way. */
struct block_run {
    struct file_run *run;
    struct placed_block *block;
    struct session *session; /* or NULL */
    size_t commands_passed;
    size_t commands_shown;
};

static void file_run_release(struct file_run *run)
{
    for (struct session *session = run->sessions; session; session = session->next) {
        json_decref(session->context);
        FOR_EACH (block, session->earlier)
            placed_block_release(block);
    }
    table_clear(&run->sessions_by_name);
    line_index_release(&run->file);
    arena_release(&run->memory);
}

static bool on_error(void *context, size_t offset, const char *cause)
{
    struct file_run *run = context;
    bool goes_on = ++run->error_count <= MAX_ERRORS;

    run->verdict.allowed = false;
    run->check->on_error(run->check->context, line_index_position(&run->file, offset),
                         goes_on ? cause : "too many errors; the rest of the file is not checked");
    return goes_on;
}

/* Findings */

static bool holds_step(struct placed_block *block, const struct trace_step *step)
{
    struct bytes text = block->python.text;
    struct position wanted = {(size_t)step->line, (size_t)step->column};
    size_t offset = line_index_offset(&block->python, wanted);
    struct position found = line_index_position(&block->python, offset);
    size_t length = strlen(step->code);

    return found.line == wanted.line && found.column == wanted.column && length <= text.length - offset &&
           memcmp(text.data + offset, step->code, length) == 0;
}

/*
 * The gate does not number blocks, so an earlier one is known by having the step's code in its place. Two
 * may have it, so the search goes back from the block of the following step, which is *skipped from the end.
 */
static struct place place_step(struct block_run *at, const struct trace_step *step, size_t *skipped)
{
    size_t count = at->session ? at->session->earlier.count : 0;

    if (!step->earlier_block)
        return placed_block_start(at->block, step->line, step->column);
    for (size_t i = 0; i < count && ++at->run->step_searches <= MAX_STEP_SEARCHES; i++) {
        struct placed_block *block = &at->session->earlier.items[count - 1 - *skipped];

        if (holds_step(block, step))
            return placed_block_start(block, step->line, step->column);
        *skipped = (*skipped + 1) % count;
    }
    return (struct place){0};
}

static void report(struct block_run *at, const struct finding *finding, struct place start, struct place end)
{
    AUTO_FREE struct place *places = xcalloc(finding->trace.count + 1, sizeof(*places));
    AUTO_FREE struct trace_step *steps = xcalloc(finding->trace.count + 1, sizeof(*steps));
    struct placed_finding placed = {*finding, start, places, &at->block->code};

    placed.finding.line = (int64_t)start.in_file.line;
    placed.finding.column = (int64_t)start.in_file.column;
    placed.finding.end_line = (int64_t)end.in_file.line;
    placed.finding.end_column = (int64_t)end.in_file.column;
    for (size_t i = finding->trace.count, skipped = 0; i-- > 0;) {
        places[i] = place_step(at, &finding->trace.items[i], &skipped);
        steps[i] = finding->trace.items[i];
        steps[i].line = (int64_t)places[i].in_file.line;
        steps[i].column = (int64_t)places[i].in_file.column;
        placed.finding.trace.items = steps;
    }
    at->run->finding_count++;
    at->run->check->on_finding(at->run->check->context, &placed);
}

/*
 * Rejects each command that starts before this offset of the code. A rule that fires on a command's call
 * decides for itself, so a pack of warnings or a waiver holds for commands too.
 */
static void reject_commands_before(struct block_run *at, size_t offset, bool decides)
{
    static const struct finding rejection = {RULE_ID_COMMAND, ACTION_REJECT, .message = MESSAGE_COMMAND,
                                             .hint = HINT_COMMAND};
    const struct buffer *list = &at->block->translation.commands;
    const struct span *commands = (const struct span *)list->data;

    for (; at->commands_passed < list->length / sizeof(*commands); at->commands_passed++) {
        struct span command = commands[at->commands_passed];

        if (command.start > offset || (command.start == offset && !decides))
            break;
        if (command.start == offset)
            continue;
        at->run->verdict.allowed = false;
        if (at->commands_shown++ < MAX_COMMANDS_SHOWN)
            report(at, &rejection, placed_block_start_at(at->block, command.start),
                   placed_block_end_at(at->block, command.end));
    }
}

static void report_verdict(struct block_run *at, const struct verdict *verdict)
{
    const struct file_check *check = at->run->check;
    struct placed_block *block = at->block;

    FOR_EACH (expression, verdict->resolved) {
        struct place place =
            placed_block_start(block, (int64_t)expression->line, (int64_t)expression->column);

        check->on_resolved(check->context, place.in_file, expression);
    }
    FOR_EACH (finding, verdict->findings) {
        struct place start = placed_block_start(block, finding->line, finding->column);
        struct place end = {0};

        if (finding->end_line)
            end = placed_block_end(block, finding->end_line, finding->end_column);
        if (block->translation.commands.length > 0)
            reject_commands_before(at, line_index_offset(&block->code, start.in_block),
                                   finding->name && strstr(finding->name, IPYTHON_FUNCTION));
        report(at, finding, start, end);
    }
    reject_commands_before(at, SIZE_MAX, false);
    at->run->verdict.allowed &= verdict->allowed;
}

static void report_unchecked(struct block_run *at)
{
    const struct finding warning = {RULE_ID_UNCHECKED, ACTION_WARN,
                                    .message = at->run->check->request.language == LANGUAGE_BASH
                                                   ? MESSAGE_UNCHECKED_SHELL
                                                   : MESSAGE_UNCHECKED,
                                    .hint = HINT_UNCHECKED};
    size_t start = strspn(at->block->code.text.data, " \t\n");

    report(at, &warning, placed_block_start_at(at->block, start), (struct place){0});
}

/* Blocks */

static struct session *find_session(struct file_run *run, struct bytes name)
{
    struct session *session = table_get(&run->sessions_by_name, name);

    if (session || run->session_count == MAX_SESSIONS)
        return session;
    session = ARENA_NEW(&run->memory, struct session);
    *session = (struct session){.context = json_object(), .next = run->sessions};
    table_put(&run->sessions_by_name, name, session);
    run->sessions = session;
    run->session_count++;
    return session;
}

static void keep_or_release(struct block_run *at)
{
    struct file_run *run = at->run;

    if (at->session && ++run->kept_blocks <= MAX_KEPT_BLOCKS &&
        (run->kept_bytes += at->block->code.text.length) <= MAX_KEPT_BYTES) {
        *ARENA_APPEND(&run->memory, &at->session->earlier) = *at->block;
        return;
    }
    /* With this one missing, an older block could be taken for it. */
    if (at->session)
        run->step_searches = MAX_STEP_SEARCHES;
    placed_block_release(at->block);
}

static bool is_syntax_error(const struct verdict *verdict)
{
    return verdict->findings.count == 1 && string_is(verdict->findings.items[0].rule, RULE_ID_SYNTAX);
}

static bool stop(struct file_run *run, struct block *block, const char *cause)
{
    on_error(run, excerpt_source_start(&block->code, 0), cause);
    excerpt_release(&block->code);
    return false;
}

/* Returns as on_error does. */
static bool check_line_ends(struct block_run *at)
{
    const struct excerpt *python = &at->block->translation.python;
    const char *odd = ipython_find_odd_line_end(buffer_bytes(&python->text));

    if (!odd)
        return true;
    size_t in_code = excerpt_source_start(python, (size_t)(odd - python->text.data));
    return on_error(at->run, excerpt_source_start(&at->block->excerpt, in_code),
                    "IPython ends a line at this invisible character, and Python does not; remove it, or "
                    "write it as an escape");
}

static bool on_block(void *context, struct block *block)
{
    struct file_run *run = context;
    struct session *session = block->session.length > 0 ? find_session(run, block->session) : NULL;

    if (block->session.length > 0 && !session)
        return stop(run, block, "too many sessions; the rest of the file is not checked, so split it");
    if (run->finding_count >= MAX_FINDINGS)
        return stop(run, block, "too many findings; the rest of the file is not checked, so split it");

    block->context = session ? session->context : NULL;

    struct placed_block placed = placed_block_of_document(block, &run->file);
    struct block_run at = {run, &placed, .session = session};
    struct gate_request request = run->check->request;

    request.language = block->is_shell ? LANGUAGE_BASH : LANGUAGE_PYTHON;
    request.code = placed.python.text;
    request.original = placed.code.text;
    request.context = block->context;
    request.wants_change = true;
    request.remembers_rejected = true; /* whoever runs the file will not skip that block */

    AUTO_VERDICT struct verdict verdict = gate_check(run->check->gate, &request);
    bool is_code = !block->is_unlabelled || !is_syntax_error(&verdict);
    bool goes_on = !is_code || block->dialect == DIALECT_PYTHON || check_line_ends(&at);
    if (is_code)
        report_verdict(&at, &verdict);
    else if (!block->is_doubtful)
        report_unchecked(&at);
    if (session && verdict.context)
        session_context_apply(session->context, verdict.context);
    run->verdict.block_count++;
    keep_or_release(&at);
    return goes_on;
}

/* Files */

static void check_script(struct file_run *run, struct bytes file)
{
    AUTO_BUFFER struct buffer decoded = {0};
    struct gate_request request = run->check->request;

    /* The gate finds the same bad byte, and gives its place. */
    if (file.length >= file_kind_max_bytes(FILE_SCRIPT) ||
        (request.language == LANGUAGE_BASH && !encoding_is_utf16(file)) ||
        encoding_decode(file, &decoded, IGNORE_ERROR) < 0)
        request.code = file;
    else
        request.code = buffer_bytes(&decoded);
    request.original = file;

    CLEANUP(placed_block_release) struct placed_block block = placed_block_of_script(request.code);
    AUTO_VERDICT struct verdict verdict = gate_check(run->check->gate, &request);
    report_verdict(&(struct block_run){.run = run, .block = &block}, &verdict);
    run->verdict.block_count = 1;
}

static void check_document(struct file_run *run, enum file_kind kind, struct bytes file)
{
    static void (*const readers[])(const struct document *) = {[FILE_NOTEBOOK] = notebook_read,
                                                               [FILE_MARKDOWN] = markdown_read,
                                                               [FILE_JSON_LINES] = json_lines_read};
    AUTO_BUFFER struct buffer decoded = {0};
    struct error err;
    int result = 0;

    if (file.length >= file_kind_max_bytes(kind))
        result = error_set(&err, "this file has %zu MiB or more; %s", file_kind_max_bytes(kind) / MIB,
                           kind == FILE_NOTEBOOK ? "clear its outputs" : "split it");
    else if (encoding_is_utf16(file))
        result = encoding_decode(file, &decoded, &err);
    if (result < 0) {
        on_error(run, 0, err.message);
        return;
    }
    run->file.text = encoding_is_utf16(file) ? buffer_bytes(&decoded) : file;
    readers[kind](&(struct document){run->file.text, on_block, on_error, run,
                                     run->check->request.language == LANGUAGE_BASH});
}

struct file_verdict file_check_run(const struct file_check *check, enum file_kind kind, struct bytes file)
{
    CLEANUP(file_run_release)
    struct file_run run = {check, .verdict.allowed = true, .file.text = bytes_of("")};

    if (kind == FILE_NOTEBOOK || kind == FILE_MARKDOWN || kind == FILE_JSON_LINES)
        check_document(&run, kind, file);
    else
        check_script(&run, file);
    return run.verdict;
}
