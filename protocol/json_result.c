#include "protocol/json_result.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MESSAGE_SIZE = 4096
};

json_t *json_result_new(void)
{
    json_t *usage = json_pack("{sf sf si}", "wall_ms", 0.0, "cpu_ms", 0.0, "peak_memory_kib", 0);
    json_t *sandbox = json_pack("{sn sb s[]}", "backend", "gate", true, "missing");

    return json_pack("{ss sn ss sn ss ss sn sn sn s[] s[] s{} so so s[] s[]}", "type", "result", "id",
                     "status", "ok", "exit_code", "stdout", "", "stderr", "", "text", "error", "limit",
                     "findings", "denials", "truncated", "usage", usage, "sandbox", sandbox, "files",
                     "results");
}

void json_result_fail(json_t *result, const char *status, const char *name, const char *format, ...)
{
    AUTO_FREE char *capitalised = xstrdup(status);
    char message[MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    capitalised[0] = (char)toupper((unsigned char)capitalised[0]);
    json_object_set_new(result, "status", json_string(status));
    json_object_set_new(result, "error",
                        json_pack("{ss so ss}", "name", name ? name : capitalised, "value",
                                  json_text(bytes_of(message)), "traceback", ""));
}

void json_result_encode(struct buffer *out, const json_t *result, struct bytes meta)
{
    json_append(out, result);
    out->length--; /* reopen the object */
    buffer_append_string(out, ",\"meta\":");
    if (meta.length == 0)
        meta = bytes_of("null");
    buffer_append(out, meta.data, meta.length);
    buffer_append_string(out, "}");
}
