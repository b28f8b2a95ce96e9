/* Python source, as a block, as the next block of its session, and as an uploaded file. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/gate.h"
#include "analyzer/rules/rule_set.h"
#include "common/text.h"

static struct gate *open_gate(void)
{
    struct error err;
    AUTO_JSON json_t *set = rule_set_load(LOCKGATE_SOURCE_DIR "/rules/default", &err);
    struct gate *gate = set ? gate_new(set, &err) : NULL;

    if (!gate)
        abort();
    return gate;
}

/* An allowed block must be UTF-8 with no line end that another reader could take differently. */
static json_t *check(struct gate *gate, const struct gate_request *request)
{
    AUTO_BUFFER struct buffer runnable = {0};
    json_t *verdict = gate_check(gate, request, &runnable);
    struct bytes text = buffer_bytes(&runnable);

    if (!verdict)
        abort();
    if (!json_get_bool(verdict, "allowed")) {
        if (!*json_get_string(json_object_get(verdict, "error"), "value"))
            abort();
    } else if (text_valid_length(text) != text.length || memchr(text.data, '\r', text.length) ||
               memchr(text.data, '\0', text.length)) {
        abort();
    }
    return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct gate *gate;
    struct bytes text = {(const char *)data, size};
    struct gate_file file = {"helper.py", text};

    if (!gate)
        gate = open_gate();
    AUTO_JSON json_t *first =
        check(gate, &(struct gate_request){.code = text, .in_session = true, .explain = true});
    json_decref(check(gate, &(struct gate_request){.code = text,
                                                   .files = &file,
                                                   .file_count = 1,
                                                   .context = json_object_get(first, "context")}));
    return 0;
}
