#include "clients/c/run_request.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/python/encoding.h"
#include "common/text.h"

/* The most that any config allows; the service applies its own limits. */
#define MAX_TEXT_SIZE (16 * MIB)
#define MAX_FILES_SIZE (512 * MIB)
#define MAX_NUMBER 1e9

static int read_source(struct buffer *out, const char *path, struct error *err)
{
    if (strcmp(path, "-") != 0)
        return buffer_read_file(out, AT_FDCWD, path, err);
    return buffer_read_fd(out, STDIN_FILENO, err) < 0 ? error_prefix(err, "stdin") : 0;
}

/* `what` names the text in an error. */
static int set_text(json_t *object, const char *key, struct bytes text, const char *what, struct error *err)
{
    size_t valid = text_valid_length(text);
    size_t line = 1;

    if (valid == text.length && json_object_set_new(object, key, json_stringn(text.data, text.length)) == 0)
        return 0;
    for (size_t i = 0; i < valid; i++)
        line += text.data[i] == '\n';
    error_format(err, EILSEQ, "%s is not valid UTF-8, on line %zu", what, line);
    return -1;
}

static int set_code(json_t *header, const struct run_options *options, struct error *err)
{
    AUTO_BUFFER struct buffer code = {.cap = MAX_TEXT_SIZE};
    AUTO_BUFFER struct buffer decoded = {0};

    if (options->code)
        return set_text(header, "code", bytes_of(options->code), "the code", err);
    if (read_source(&code, options->program, err) < 0)
        return -1;
    /* What cannot be decoded is refused as it stands, with its line. */
    bool is_decoded = encoding_decode(buffer_bytes(&code), &decoded, err) == 0;
    return set_text(header, "code", buffer_bytes(is_decoded ? &decoded : &code), "the code", err);
}

/*
 * Input travels with the request, so it has to be read to its end first. That must not hold up a program that
 * never reads it, under a parent that leaves its pipe open, nor eat the input of a shell's `while read` loop.
 */
static bool may_read_input(struct bytes code)
{
    static const char *const signs[] = {"input(", "input ", "input\n", "fileinput",
                                        "stdin",  "open(0", "read(0",  "fd/0"};

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (memmem(code.data, code.length, signs[i], strlen(signs[i])))
            return true;
    return false;
}

static int set_input(json_t *header, const struct run_options *options, struct error *err)
{
    AUTO_BUFFER struct buffer input = {.cap = MAX_TEXT_SIZE};
    bool holds_code = options->program && strcmp(options->program, "-") == 0;
    const char *source = options->input;

    if (holds_code && source && strcmp(source, "-") == 0)
        return error_set(err, "stdin cannot be both the program and its input");
    if (!source && !holds_code && !isatty(STDIN_FILENO) && may_read_input(json_get_bytes(header, "code")))
        source = "-";
    if (source && read_source(&input, source, err) < 0)
        return -1;
    return input.length == 0 ? 0
                             : set_text(header, "stdin", buffer_bytes(&input), "the program's input", err);
}

static int set_number(json_t *header, const char *key, const char *text, bool whole, struct error *err)
{
    char *end;

    if (!text)
        return 0;

    double number = strtod(text, &end);
    if (*end || !(number > 0 && number <= MAX_NUMBER) || (whole && number != floor(number)))
        return error_set(err, "\"%s\" is not a positive %s", text,
                         whole ? "whole number of MiB" : "number of seconds");
    json_object_set_new(header, key, whole ? json_integer((json_int_t)number) : json_real(number));
    return 0;
}

static int set_environment(json_t *header, const char *const *entries, struct error *err)
{
    AUTO_JSON json_t *environment = json_object();

    for (size_t i = 0; entries[i]; i++) {
        const char *equals = strchr(entries[i], '=');

        if (!equals || equals == entries[i])
            return error_set(err, "--env takes NAME=VALUE");

        AUTO_FREE char *name = xmemdup((struct bytes){entries[i], (size_t)(equals - entries[i])});
        if (set_text(environment, name, bytes_of(equals + 1), "--env", err) < 0)
            return -1;
    }
    if (*entries)
        json_object_set(header, "env", environment);
    return 0;
}

static int add_files(struct run_request *request, const char *const *paths, struct error *err)
{
    AUTO_JSON json_t *files = json_array();
    size_t total = 0;

    for (size_t i = 0; paths[i]; i++) {
        AUTO_BUFFER struct buffer content = {.cap = MAX_FILES_SIZE};
        const char *slash = strrchr(paths[i], '/');

        if (buffer_read_file(&content, AT_FDCWD, paths[i], err) < 0)
            return -1;
        if ((total += content.length) > MAX_FILES_SIZE) {
            error_format(err, EFBIG, "the files are over %zu MiB together", MAX_FILES_SIZE / MIB);
            return -1;
        }
        json_array_append_new(files,
                              json_pack("{so sI}", "name", json_text(bytes_of(slash ? slash + 1 : paths[i])),
                                        "size", (json_int_t)content.length));
        request->frames = xreallocarray(request->frames, i + 1, sizeof(*request->frames));
        request->frames[i].length = content.length;
        request->frames[request->frame_count++].data = buffer_take(&content);
    }
    if (*paths)
        json_object_set(request->header, "files", files);
    return 0;
}

int run_request_build(struct run_request *request, const struct run_options *options, struct error *err)
{
    const char *const names[][2] = {
        {"profile", options->client.profile}, {"user", options->user}, {"id", options->id}};
    json_t *header = request->header = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i][1] && set_text(header, names[i][0], bytes_of(names[i][1]), names[i][0], err) < 0)
            return -1;
    if (*options->packages)
        json_object_set_new(header, "packages", json_array());
    for (size_t i = 0; options->packages[i]; i++)
        json_array_append_new(json_object_get(header, "packages"), json_text(bytes_of(options->packages[i])));
    if (set_number(header, "timeout", options->timeout, false, err) < 0 ||
        set_number(header, "memory_mib", options->memory_mib, true, err) < 0 ||
        set_environment(header, options->env, err) < 0 || add_files(request, options->files, err) < 0 ||
        set_code(header, options, err) < 0)
        return -1;
    return set_input(header, options, err);
}

void run_request_release(struct run_request *request)
{
    json_release(&request->header);
    while (request->frame_count > 0)
        free((char *)request->frames[--request->frame_count].data);
    free(request->frames);
}
