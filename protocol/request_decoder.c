#include "protocol/request_decoder.h"

#include <math.h>
#include <string.h>

#include "common/json_scan.h"
#include "common/text.h"

enum {
    MAX_PARSED_SIZE = 1 * MIB,    /* a tree takes many times the memory of its text */
    MAX_FILE_LIST_SIZE = 2 * MIB, /* for MAX_FILES names of 170 bytes */
    MAX_META_SIZE = 4 * MIB,
    MAX_ESCAPE_GROWTH = 6 /* a byte written as \u0001 */
};

static bool is_absent(struct bytes value)
{
    return value.length == 0 || bytes_equal(value, bytes_of("null"));
}

/* JSON has one kind of number, and some languages write 2 as 2.0. */
static bool is_whole_real(const json_t *value)
{
    double number = json_real_value(value);

    return json_is_real(value) && number == floor(number) && fabs(number) < (double)INT64_MAX;
}

static int decode_parsed(struct decoded_request *request, const struct request_field *field,
                         struct bytes text, struct error *err)
{
    size_t limit = strcmp(field->field.name, "files") == 0 ? MAX_FILE_LIST_SIZE : MAX_PARSED_SIZE;

    if (text.length > limit)
        return error_set(err, "is too large: the limit is %zu bytes", limit);

    AUTO_JSON json_t *value = json_parse(text, err);
    if (!value)
        return error_prefix(err, "cannot be read");
    if (field->field.kind == KIND_INTEGER && is_whole_real(value)) {
        json_t *integer = json_integer((json_int_t)json_real_value(value));

        json_decref(value);
        value = integer;
    }
    if (field->check(value, err) < 0)
        return -1;
    json_object_set(request->fields, field->field.name, value);
    return 0;
}

static int decode_text(struct bytes text, size_t limit, struct buffer *out, struct error *err)
{
    if (text.data[0] != '"')
        return error_set(err, "must be a string");
    out->cap = limit + 1;
    if (text.length - 2 > limit * MAX_ESCAPE_GROWTH)
        out->overflowed = true;
    else if (!json_scan_unescape(text, out))
        return error_set(err, "is not valid Unicode: it has a lone surrogate, which UTF-8 cannot hold");
    if (out->overflowed || out->length > limit)
        return error_set(err, "is too large: the limit is %zu bytes", limit);
    return 0;
}

static int decode_field(struct decoded_request *request, const struct request_field *field, struct bytes text,
                        const struct request_limits *limits, struct error *err)
{
    if (is_absent(text))
        return 0;
    if (field->check)
        return decode_parsed(request, field, text, err);
    if (strcmp(field->field.name, "code") == 0)
        return decode_text(text, limits->code_size, &request->code, err);
    if (strcmp(field->field.name, "stdin") == 0)
        return decode_text(text, limits->files_size, &request->input, err);
    if (strcmp(field->field.name, "meta") == 0 && text.length > MAX_META_SIZE)
        return error_set(err, "is too large: the limit is %d bytes", MAX_META_SIZE);
    return 0;
}

/* Reads what a refusal echoes, before anything can fail. */
static void salvage(struct decoded_request *request, const struct json_members *members)
{
    struct bytes meta = json_members_get(members, "meta");

    decode_parsed(request, request_field_find(bytes_of("id"), OP_RUN, IGNORE_ERROR),
                  json_members_get(members, "id"), IGNORE_ERROR);
    if (!is_absent(meta) && meta.length <= MAX_META_SIZE && text_valid_length(meta) == meta.length)
        request->meta = meta;
}

static int decode_operation(struct decoded_request *request, struct bytes text, struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};

    if (is_absent(text))
        return 0;
    if (decode_text(text, MAX_LABEL_LENGTH, &name, err) < 0)
        return error_prefix(err, "\"op\"");

    const char *word = buffer_bytes(&name).data;
    int op = names_find(operation_names, bytes_of(word));
    request->op = op < 0 ? OP_COUNT : (enum operation)op;
    if (op < 0)
        return error_set(err, "unknown op \"%s\" (did you mean \"%s\"?)", word,
                         text_nearest(word, operation_names));
    return 0;
}

static int decode_members(struct decoded_request *request, const struct json_members *members,
                          const struct request_limits *limits, struct error *err)
{
    uint64_t seen = 0;
    uint64_t given = 0;

    for (size_t i = 0; i < members->count; i++) {
        AUTO_BUFFER struct buffer name = {.cap = MAX_LABEL_LENGTH};
        struct error cause;

        if (!json_scan_unescape(members->items[i].name, &name))
            return error_set(err, "a field's name is not valid Unicode");

        const struct request_field *field = request_field_find(buffer_bytes(&name), request->op, err);
        if (!field)
            return -1;

        uint64_t bit = UINT64_C(1) << (field - request_fields);
        if (seen & bit)
            return error_set(err, "duplicate field \"%s\"", field->field.name);
        seen |= bit;
        given |= is_absent(members->items[i].value) ? 0 : bit;
        if (decode_field(request, field, members->items[i].value, limits, &cause) < 0)
            return error_set(err, "\"%s\" %s", field->field.name, cause.message);
    }
    for (const struct request_field *field = request_fields; field->field.name; field++)
        if (field->needed_by & 1U << request->op && !(given & UINT64_C(1) << (field - request_fields)))
            return error_set(err, "op \"%s\" needs the field \"%s\"", operation_names[request->op],
                             field->field.name);
    return 0;
}

static int check_frames(const struct decoded_request *request, size_t limit, struct error *err)
{
    const json_t *files = json_object_get(request->fields, "files");
    size_t total = 0;

    if (json_array_size(files) != request->file_count)
        return error_set(err, "\"files\" lists %zu files, but %zu frames follow the JSON: send one for each",
                         json_array_size(files), request->file_count);
    for (size_t i = 0; i < request->file_count; i++) {
        const json_t *file = json_array_get(files, i);
        size_t size = (size_t)json_get_integer(file, "size");

        if (size != request->files[i].length)
            return error_set(err, "\"files\" gives %s the size %zu, but its frame has %zu bytes",
                             json_get_string(file, "name"), size, request->files[i].length);
        total += size;
    }
    if (total > limit)
        return error_set(err, "\"files\" are too large: %zu bytes, and the limit is %zu", total, limit);
    return 0;
}

static int check_combination(const struct decoded_request *request, enum sender sender, struct error *err)
{
    static const char *const spans[] = {"timeout", "idle_timeout", "lifetime"};
    const json_t *fields = request->fields;
    bool can_poll = request->op == OP_RESULTS || request->op == OP_WAIT;
    bool needs_dealer = json_get_bool(fields, "stream") ||
                        json_array_size(json_object_get(fields, "tools")) > 0 ||
                        request->op == OP_TOOL_RESULT;

    if (needs_dealer && sender != SENDER_DEALER)
        return error_set(err, "\"stream\" and \"tools\" take several messages, so they need a DEALER socket");
    if (sender == SENDER_PUSH && !operation_is_job(request->op))
        return error_set(err, "op \"%s\" cannot be pushed: send it to the jobs socket",
                         operation_names[request->op]);
    if (request->op == OP_REMOVE && !*json_get_string(fields, "path"))
        return error_set(err, "\"path\" names the workspace itself, which cannot be removed");
    if (request->op == OP_IMPORT && request->file_count != 1)
        return error_set(err, "op \"import\" takes one file: the next piece of the tar stream");
    if (request->op == OP_START && !json_object_get(fields, "language"))
        return error_set(err,
                         "op \"start\" runs a shell command, and needs \"language\": \"bash\" to say so");
    for (size_t i = 0; i < COUNT_OF(spans) && !can_poll; i++)
        if (json_object_get(fields, spans[i]) && json_get_number(fields, spans[i]) == 0)
            return error_set(err, "\"%s\" must be a positive number of seconds", spans[i]);
    return 0;
}

/* An answer that is too large becomes the tool's error, since the job would otherwise wait for it in vain. */
static void build_answer(struct decoded_request *request, const struct json_members *members, size_t limit)
{
    struct bytes value = json_members_get(members, "value");
    struct bytes types = json_members_get(members, "types");
    const json_t *failure = json_object_get(request->fields, "error");
    struct buffer *answer = &request->code;

    if (failure) {
        buffer_append_string(answer, "{\"error\":");
        json_append(answer, failure);
    } else if (value.length + types.length > limit) {
        buffer_printf(answer, "{\"error\":\"the tool's answer is too large: the limit is %zu bytes\"", limit);
    } else {
        value = is_absent(value) ? bytes_of("null") : value;
        buffer_append_string(answer, "{\"value\":");
        buffer_append(answer, value.data, value.length);
        if (!is_absent(types)) {
            buffer_append_string(answer, ",\"types\":");
            buffer_append(answer, types.data, types.length);
        }
    }
    buffer_append_string(answer, json_get_bool(request->fields, "stop") ? ",\"stop\":true}" : "}");
    json_object_del(request->fields, "error");
}

int request_decode(const struct bytes *frames, size_t frame_count, enum sender sender,
                   const struct request_limits *limits, struct decoded_request *out, struct error *err)
{
    struct json_members members;

    *out =
        (struct decoded_request){.op = OP_RUN, .fields = json_pack("{ss}", "user", ""), .meta = bytes_of("")};
    if (frame_count == 0 || frames[0].length == 0)
        return error_set(err, "the request is empty: send a JSON object such as {\"code\": \"print(1)\"}");
    out->files = frames + 1;
    out->file_count = frame_count - 1;

    struct error cause;
    bool scanned = json_scan_object(frames[0], &members, &cause) == 0;
    size_t valid_length = text_valid_length(frames[0]);

    salvage(out, &members);
    if (valid_length < frames[0].length)
        return error_set(err, "the request is not valid UTF-8, at byte %zu", valid_length);
    if (!scanned)
        return error_set(err, "the request is %s", cause.message);
    if (decode_operation(out, json_members_get(&members, "op"), err) < 0 ||
        decode_members(out, &members, limits, err) < 0 || check_frames(out, limits->files_size, err) < 0 ||
        check_combination(out, sender, err) < 0)
        return -1;
    if (out->op == OP_TOOL_RESULT)
        build_answer(out, &members, limits->files_size);
    json_object_set_new(out->fields, "op", json_string(operation_names[out->op]));
    json_object_del(out->fields, "v");
    return 0;
}

void request_digest(const struct decoded_request *request, char out[DIGEST_SIZE])
{
    AUTO_FREE char *fields = json_dumps(request->fields, JSON_COMPACT | JSON_SORT_KEYS);
    const struct bytes fixed[] = {bytes_of(fields), buffer_bytes(&request->code),
                                  buffer_bytes(&request->input), request->meta};
    AUTO_FREE struct bytes *pieces = xcalloc(COUNT_OF(fixed) + request->file_count, sizeof(*pieces));

    memcpy(pieces, fixed, sizeof(fixed));
    memcpy(pieces + COUNT_OF(fixed), request->files, request->file_count * sizeof(*pieces));
    digest_pieces(pieces, COUNT_OF(fixed) + request->file_count, out);
}

void decoded_request_release(struct decoded_request *request)
{
    json_release(&request->fields);
    buffer_release(&request->code);
    buffer_release(&request->input);
}
