/* What a job may write on its channel: as raw bytes through the framing, and as a header with one part. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "executor/backends/framing.h"
#include "executor/job/termination.h"
#include "executor/sandbox/denials.h"
#include "executor/sandbox/tool_calls.h"

enum {
    MAX_INPUT_SIZE = 2 * LARGE_JSON_SIZE
};

static const struct job_limits limits = {.files_bytes = KIB, .output_bytes = KIB};

/* The scheduler parses the result again, inside a message of its own. */
static void require_valid_json(const struct result *result)
{
    AUTO_BUFFER struct buffer text = {0};
    struct error err;

    result_encode(&text, result, bytes_of(""));
    AUTO_JSON json_t *again = json_parse(buffer_bytes(&text), &err);
    AUTO_RESULT struct result *read = result_read(again, &err);
    if (!read)
        abort();
}

/* As both types, whichever it claims to be. */
static void read_as_executor(struct message *message)
{
    AUTO_RESULT struct result *result = result_new();
    struct tool_calls calls = {.allowed = {(const char *[]){"t"}, 1}, .bytes_left = KIB};
    struct error err;

    message->type = runner_tool_call.name;
    if (tool_calls_admit(&calls, message))
        tool_arguments_are_valid(message_part(message, 0));
    message->type = runner_reply.name;
    const struct runner_reply *reply = runner_reply_read(message, &limits, result, &result->denials, &err);
    if (!reply)
        return;
    termination_apply(&(struct termination){.reply = reply}, &limits, result);
    if (result->status != STATUS_OK && result->status != STATUS_ERROR && result->status != STATUS_LIMIT)
        abort();
    require_valid_json(result);
    denials_clear(&result->denials);
}

static void take_message(struct message *message)
{
    AUTO_MESSAGE struct message *decoded = message->header ? NULL : frame_decode(message, IGNORE_ERROR);

    if (decoded || message->header)
        read_as_executor(decoded ? decoded : message);
}

/* In reads of at most `read_size`. Returns the number of messages. */
static size_t send_through_framing(struct bytes input, size_t read_size)
{
    CLEANUP(frame_reader_release)
    struct frame_reader reader = {.max_message_size = MIB, .max_header_size = MAX_INPUT_SIZE};
    size_t count = 0;

    while (input.length > 0) {
        struct bytes piece = {input.data, MIN(input.length, read_size)};
        AUTO_MESSAGE struct message *message = NULL;

        if (frame_read(&reader, &piece, &message, IGNORE_ERROR) < 0)
            break;
        if (piece.data == input.data || frame_bytes_due(&reader) == 0)
            abort(); /* a channel would make no progress */
        input = (struct bytes){piece.data, input.length - (size_t)(piece.data - input.data)};
        if (message) {
            take_message(message);
            count++;
        }
    }
    return count;
}

/* The fuzzer would hardly find a valid start by itself, so the input supplies the members that follow one. */
static void send_as_header(struct bytes input)
{
    const char *end = memchr(input.data, '\n', input.length);
    size_t length = end ? (size_t)(end - input.data) : input.length;
    struct bytes part = {input.data + length, input.length - length};
    AUTO_FREE char *text =
        xasprintf("{\"exit_code\":%zu,\"call\":1,%.*s}", input.length % 2, (int)length, input.data);
    struct error err;
    AUTO_JSON json_t *header = json_is_modest(bytes_of(text)) ? json_parse(bytes_of(text), &err) : NULL;
    struct message message = {.header = header, .parts = &part, .part_count = end != NULL};

    if (header)
        read_as_executor(&message);
    arena_release(&message.memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};

    if (size > 0 && size <= MAX_INPUT_SIZE) {
        if (send_through_framing(input, size) != send_through_framing(input, 1 + size % MESSAGE_PREFIX_SIZE))
            abort();
        send_as_header(input);
    }
    return 0;
}
