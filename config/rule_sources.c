#include "config/rule_sources.h"

#include <string.h>

struct texts rule_sources_split(const char *rules, struct arena *arena)
{
    struct texts sources = {0};

    for (const char *at = rules ? rules : "default"; at;) {
        const char *end = strchrnul(at, RULE_SOURCE_SEPARATOR);

        *ARENA_APPEND(arena, &sources) = arena_copy(arena, (struct bytes){at, (size_t)(end - at)}).data;
        at = *end ? end + 1 : NULL;
    }
    return sources;
}

char *rule_sources_join(struct texts sources)
{
    AUTO_BUFFER struct buffer joined = {0};

    FOR_EACH (source, sources) {
        if (source > sources.items)
            buffer_printf(&joined, "%c", RULE_SOURCE_SEPARATOR);
        buffer_append_string(&joined, *source);
    }
    return xmemdup(buffer_bytes(&joined));
}
