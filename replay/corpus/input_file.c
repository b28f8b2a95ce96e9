#include "replay/corpus/input_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"

/* The types of the requests, and their parts. A file may be larger than a message can be. */
#define PIECE "piece" /* more of the content */
#define PARSE "parse" /* the path */
#define PIECE_SIZE MIB

static int answer(void *context, struct message *request, struct link *parent, struct error *err)
{
    struct input_reader *reader = context;
    struct bytes part = message_part(request, 0);

    if (message_is(request, PIECE)) {
        buffer_append(&reader->content, part.data, part.length);
        return 0;
    }
    AUTO_FREE char *path = xmemdup(part);
    AUTO_JSON json_t *items = json_array();
    if (reader->parse(items, path, buffer_bytes(&reader->content), err) < 0)
        return -1;
    buffer_release(&reader->content);
    JSON_FOR_EACH (item, items)
        link_send(parent, json_pack("{s:s, s:O}", "type", "item", "item", item), NULL, 0);
    return 0;
}

static int receive(void *context, struct message *message, struct error *err)
{
    struct input_reader *reader = context;
    json_t *item = json_object_get(message->header, "item");

    if (!json_is_object(item))
        return error_set(err, CONFINED_ANSWER_MALFORMED);
    return json_array_append(reader->items, item);
}

static int send_file(struct confined_child *child, const char *path, size_t max_size, struct error *err)
{
    AUTO_BUFFER struct buffer content = {.cap = max_size};
    struct bytes name = bytes_of(path);

    if (buffer_read_file(&content, AT_FDCWD, path, err) < 0)
        return -1;
    for (size_t sent = 0; sent < content.length; sent += PIECE_SIZE) {
        struct bytes piece = {content.data + sent, MIN(content.length - sent, PIECE_SIZE)};

        if (confined_child_ask(child, path, message_bare_header(PIECE), &piece, 1, err) < 0)
            return -1;
    }
    return confined_child_ask(child, path, message_bare_header(PARSE), &name, 1, err);
}

json_t *input_file_read(struct input_reader *reader, const char *path, size_t max_size, struct error *err)
{
    struct confined_task task = {.answer = answer, .receive = receive, .context = reader};

    if (!reader->child && !(reader->child = confined_child_start(&task, err)))
        return NULL;
    AUTO_JSON json_t *items = json_array();
    reader->items = items;
    bool failed =
        send_file(reader->child, path, max_size, err) < 0 || confined_child_wait(reader->child, err) < 0;
    reader->items = NULL;
    return failed ? NULL : json_incref(items);
}

void input_reader_release(struct input_reader *reader)
{
    confined_child_release(&reader->child);
}

int input_file_expect_json(const char *path, struct bytes *text, struct error *err)
{
    if (memchr(text->data, '\0', text->length))
        return error_set(err, "%s holds NUL bytes (if it is UTF-16, save it as UTF-8)", path);
    *text = text_skip_mark(*text);
    return 0;
}
