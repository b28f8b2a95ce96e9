/* Python source, as a block, as the next block of its session, and as an uploaded file. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/gate.h"
#include "analyzer/rules/rule_set.h"
#include "common/text.h"

static struct gate *open_gate(void)
{
    struct error err;
    struct gate *gate = rule_set_load_gate(LOCKGATE_SOURCE_DIR "/rules/default", &err);

    if (!gate)
        abort();
    return gate;
}

/* An allowed block must be UTF-8 with no line end that another reader could take differently. */
static struct verdict check(struct gate *gate, const struct gate_request *request)
{
    struct verdict verdict = gate_check(gate, request);
    struct bytes text = buffer_bytes(&verdict.runnable);

    if (!verdict.allowed) {
        if (verdict.error.value.length == 0)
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
    const char *file_name = "helper.py";

    if (!gate)
        gate = open_gate();
    AUTO_VERDICT struct verdict first =
        check(gate, &(struct gate_request){.code = text, .in_session = true, .explain = true});
    struct verdict second = check(
        gate, &(struct gate_request){
                  .code = text, .file_names = {&file_name, 1}, .files = &text, .context = first.context});
    gate_verdict_release(&second);
    return 0;
}
