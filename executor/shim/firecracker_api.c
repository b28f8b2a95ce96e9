#include "executor/shim/firecracker_api.h"

#include <stdlib.h>
#include <string.h>

#include "common/buffer.h"
#include "common/io.h"

#define SUCCESS "HTTP/1.1 204"
#define LENGTH_HEADER "Content-Length:"

enum {
    MAX_ANSWER_SIZE = 4096
};

static int read_answer(FILE *api, struct error *err)
{
    char text[MAX_ANSWER_SIZE] = "";
    size_t length = 0;
    bool succeeded = fgets(text, sizeof(text), api) && strncmp(text, SUCCESS, strlen(SUCCESS)) == 0;

    while (strcmp(text, "\r\n") != 0) {
        if (!fgets(text, sizeof(text), api))
            return error_set(err, "it hung up");
        if (strncasecmp(text, LENGTH_HEADER, strlen(LENGTH_HEADER)) == 0)
            length = strtoull(text + strlen(LENGTH_HEADER), NULL, DECIMAL);
    }
    if (length > sizeof(text) || fread(text, 1, length, api) != length)
        return error_set(err, "its answer is too long, or cut short");
    if (succeeded)
        return 0;
    AUTO_JSON json_t *answer = json_parse((struct bytes){text, length}, IGNORE_ERROR);
    return error_set(err, "%s", json_get_string(answer, "fault_message"));
}

int firecracker_ask(FILE *api, const char *method, const char *path, json_t *body, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer request = {0};

    json_append(&text, body);
    json_decref(body);
    buffer_printf(&request,
                  "%s %s HTTP/1.1\r\nContent-Type: application/json\r\n" LENGTH_HEADER " %zu\r\n\r\n%s",
                  method, path, text.length, buffer_bytes(&text).data);
    if (io_write_all(fileno(api), buffer_bytes(&request), err) < 0 || read_answer(api, err) < 0)
        return error_prefix(err, "Firecracker refused %s %s", method, path);
    return 0;
}
