#include "replay/report/markup.h"

#include <string.h>

#include "common/text.h"

static void append_value(struct buffer *out, const json_t *value)
{
    AUTO_BUFFER struct buffer encoded = {0};

    if (json_is_string(value)) {
        text_append_markup(out, (struct bytes){json_string_value(value), json_string_length(value)});
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_append_string(out, i > 0 ? ", " : "");
            append_value(out, json_array_get(value, i));
        }
    } else if (value) {
        json_append(&encoded, value);
        text_append_markup(out, buffer_bytes(&encoded));
    }
}

void markup_fill(struct buffer *out, const char *template, const json_t *values)
{
    for (const char *open, *close; (open = strchr(template, '{')) && (close = strchr(open, '}'));
         template = close + 1) {
        bool is_markup = open[1] == '&';
        const char *key = open + 1 + is_markup;
        const json_t *value = json_object_getn(values, key, (size_t)(close - key));

        buffer_append(out, template, (size_t)(open - template));
        if (!is_markup)
            append_value(out, value);
        else if (json_is_string(value))
            buffer_append_string(out, json_string_value(value));
    }
    buffer_append_string(out, template);
}
