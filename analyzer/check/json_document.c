/* Notebooks and JSON lines. No tree is built, so outputs of any size cost only a scan. */
#include <strings.h>

#include "analyzer/check/document.h"
#include "analyzer/check/line_index.h"
#include "analyzer/compare.h"
#include "common/json_scan.h"
#include "common/text.h"

enum {
    MAX_LANGUAGE_LENGTH = 32
};

/* A function that fails has filled in the last two members. */
struct json_reader {
    const struct document *document;
    const char *fault;
    struct error err;
};

#define refuse(reader, value, ...) ((reader)->fault = (value).data, error_set(&(reader)->err, __VA_ARGS__))

static size_t offset_of(const struct json_reader *reader, const char *at)
{
    return (size_t)(at - reader->document->text.data);
}

static bool report_fault(const struct json_reader *reader)
{
    const struct document *document = reader->document;

    return document->on_error(document->context, offset_of(reader, reader->fault), reader->err.message);
}

static struct bytes without_leading_space(struct bytes text)
{
    while (text.length > 0 && *text.data && strchr(" \t\r\n", *text.data))
        text = (struct bytes){text.data + 1, text.length - 1};
    return text;
}

static int check_syntax(struct json_reader *reader, struct bytes text)
{
    size_t fault;
    int result = json_scan_check(text, &fault, &reader->err);

    reader->fault = text.data + fault;
    return result;
}

/*
 * Sets a value for each of the NULL-ended `names`, which is empty if the member is absent or null. Readers of
 * JSON differ on which of two members with one name counts, so that is refused.
 */
static int find_members(struct json_reader *reader, struct bytes object, const char *const *names,
                        struct bytes *values)
{
    for (size_t i = 0; names[i]; i++)
        values[i] = (struct bytes){0};
    for (struct json_member member = {0}; starts_with(object, "{") && json_scan_next(object, &member);) {
        for (size_t i = 0; names[i]; i++) {
            if (!json_scan_equals(member.name, names[i]))
                continue;
            if (values[i].data)
                return refuse(reader, member.name, "\"%s\" is given twice", names[i]);
            values[i] = member.value;
            if (starts_with(member.value, "null"))
                values[i].length = 0;
        }
    }
    return 0;
}

static int append_string(struct json_reader *reader, struct bytes string, struct excerpt *code)
{
    AUTO_BUFFER struct buffer character = {0};
    const char *end = string.data + string.length - 1;

    if (!starts_with(string, "\""))
        return refuse(reader, string, "code must be a JSON string");
    for (const char *at = string.data + 1; at < end;) {
        const char *escape = memchr(at, '\\', (size_t)(end - at));

        excerpt_copy(code, reader->document->text, offset_of(reader, at),
                     offset_of(reader, escape ? escape : end));
        if (!escape)
            break;
        at = escape;
        buffer_clear(&character);
        if (!json_scan_unescape_one(&at, end, &character))
            return refuse(reader, (struct bytes){.data = escape}, "this escape is half of a surrogate pair");
        excerpt_add(code, buffer_bytes(&character), offset_of(reader, escape), offset_of(reader, at));
    }
    return 0;
}

/* `language` is a JSON value, which may be absent. */
static int check_language(struct json_reader *reader, struct bytes language)
{
    AUTO_BUFFER struct buffer plain = {.cap = MAX_LANGUAGE_LENGTH};

    if (language.length == 0)
        return 0;
    if (!starts_with(language, "\"") || !json_scan_unescape(language, &plain))
        return refuse(reader, language, "a language must be a JSON string");

    const char *name = buffer_bytes(&plain).data;
    if (!*name || strcasestr(name, "python") || strcasecmp(name, "py") == 0 ||
        strcasecmp(name, "pyspark") == 0)
        return 0;
    return refuse(reader, language, "the language is \"%s\", and only Python can be checked", name);
}

/* Notebooks */

static int check_kernel(struct json_reader *reader, struct bytes metadata)
{
    enum {
        KERNEL,
        LANGUAGE_INFO,
        COUNT
    };
    struct bytes sections[COUNT];
    struct bytes language;

    if (find_members(reader, metadata, WORDS("kernelspec", "language_info"), sections) < 0 ||
        find_members(reader, sections[KERNEL], WORDS("language"), &language) < 0 ||
        (language.length == 0 && find_members(reader, sections[LANGUAGE_INFO], WORDS("name"), &language) < 0))
        return -1;
    return check_language(reader, language);
}

static int find_cells(struct json_reader *reader, struct bytes *cells)
{
    enum {
        CELLS,
        WORKSHEETS,
        METADATA,
        COUNT
    };
    struct bytes members[COUNT];
    struct bytes text = text_skip_mark(reader->document->text);

    if (check_syntax(reader, text) < 0 || find_members(reader, without_leading_space(text),
                                                       WORDS("cells", "worksheets", "metadata"), members) < 0)
        return -1;
    if (members[WORKSHEETS].length > 0)
        return refuse(reader, members[WORKSHEETS],
                      "this notebook is of format 3 or older; save it again with Jupyter");
    if (!starts_with(members[CELLS], "["))
        return refuse(reader, text, "this is not a notebook: it has no list of \"cells\"");
    *cells = members[CELLS];
    return check_kernel(reader, members[METADATA]);
}

/* Leaves `code` empty for a cell of another type. */
static int read_cell(struct json_reader *reader, struct bytes cell, struct excerpt *code)
{
    enum {
        TYPE,
        SOURCE,
        COUNT
    };
    struct bytes members[COUNT];

    if (find_members(reader, cell, WORDS("cell_type", "source"), members) < 0)
        return -1;
    if (!starts_with(members[TYPE], "\""))
        return refuse(reader, cell, "this cell has no \"cell_type\"");
    if (json_scan_equals(members[TYPE], "markdown") || json_scan_equals(members[TYPE], "raw"))
        return 0;
    if (!json_scan_equals(members[TYPE], "code"))
        return refuse(reader, members[TYPE], "a cell's type must be code, markdown or raw");
    if (members[SOURCE].length == 0)
        return refuse(reader, cell, "this cell has no \"source\"");
    if (!starts_with(members[SOURCE], "["))
        return append_string(reader, members[SOURCE], code);
    for (struct json_member line = {0}; json_scan_next(members[SOURCE], &line);)
        if (append_string(reader, line.value, code) < 0)
            return -1;
    return 0;
}

void notebook_read(const struct document *document)
{
    struct json_reader reader = {.document = document};
    struct bytes cells;
    struct json_member cell = {0};
    bool goes_on = true;

    if (find_cells(&reader, &cells) < 0) {
        report_fault(&reader);
        return;
    }
    for (size_t number = 1; goes_on && json_scan_next(cells, &cell); number++) {
        struct block block = {.dialect = DIALECT_CELL, .cell = number, .session = DOCUMENT_SESSION};

        if (read_cell(&reader, cell.value, &block.code) < 0) {
            excerpt_release(&block.code);
            goes_on = report_fault(&reader);
        } else if (block.code.text.length > 0) {
            goes_on = document->on_block(document->context, &block);
        }
    }
}

bool notebook_is_recognised(struct bytes text)
{
    size_t fault;

    text = without_leading_space(text_skip_mark(text));
    if (!starts_with(text, "{") || json_scan_check(text, &fault, IGNORE_ERROR) < 0)
        return false;
    for (struct json_member member = {0}; json_scan_next(text, &member);)
        if (json_scan_equals(member.name, "nbformat"))
            return true;
    return false;
}

/* JSON lines */

/* `session` holds the name of the block's session, if that is a string. */
static int read_line(struct json_reader *reader, struct bytes line, struct block *block,
                     struct buffer *session)
{
    enum {
        CODE,
        LANGUAGE,
        SESSION,
        COUNT
    };
    struct bytes members[COUNT];

    if (check_syntax(reader, line) < 0 ||
        find_members(reader, line, WORDS("code", "language", "session"), members) < 0)
        return -1;
    if (members[CODE].length == 0)
        return refuse(reader, line, "this line is not a JSON object with \"code\"");
    block->session = members[SESSION];
    buffer_append_string(session, "\"");
    if (starts_with(members[SESSION], "\"") && json_scan_unescape(members[SESSION], session))
        block->session = buffer_bytes(session);

    struct bytes language = members[LANGUAGE];
    bool names_shell = starts_with(language, "\"") &&
                       (json_scan_equals(language, "bash") || json_scan_equals(language, "sh"));
    block->is_shell = reader->document->wants_shell && (names_shell || language.length == 0);
    if (names_shell && !block->is_shell)
        return refuse(reader, language, "the language is %.*s; to check shell, give --language bash",
                      (int)language.length, language.data);
    if (!block->is_shell && check_language(reader, language) < 0)
        return -1;
    return append_string(reader, members[CODE], &block->code);
}

/* Files that were joined with `cat` may have a byte order mark on any line. */
static struct bytes line_at(struct bytes text, size_t start)
{
    return without_leading_space(
        text_skip_mark((struct bytes){text.data + start, line_end(text, start) - start}));
}

bool json_lines_are_recognised(struct bytes text)
{
    for (size_t start = 0, fault; start < text.length; start = line_next(text, start)) {
        struct bytes line = line_at(text, start);

        if (line.length > 0 && (!starts_with(line, "{") || json_scan_check(line, &fault, IGNORE_ERROR) < 0))
            return false;
        for (struct json_member member = {0}; line.length > 0 && json_scan_next(line, &member);)
            if (json_scan_equals(member.name, "code") && starts_with(member.value, "\""))
                return true;
    }
    return false;
}

void json_lines_read(const struct document *document)
{
    struct json_reader reader = {.document = document};
    struct bytes text = document->text;
    bool goes_on = true;

    for (size_t start = 0; goes_on && start < text.length; start = line_next(text, start)) {
        struct bytes line = line_at(text, start);
        AUTO_BUFFER struct buffer session = {0};
        struct block block = {.dialect = DIALECT_PYTHON};

        if (line.length == 0)
            continue;
        if (read_line(&reader, line, &block, &session) < 0) {
            excerpt_release(&block.code);
            goes_on = report_fault(&reader);
        } else {
            goes_on = document->on_block(document->context, &block);
        }
    }
}
