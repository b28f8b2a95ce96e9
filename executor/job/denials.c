#include "executor/job/denials.h"

#include <string.h>
#include <sys/param.h>

/* Per kind, so that a job cannot crowd out the refused system calls with paths of its own choice. */
enum {
    MAX_ENTRIES_PER_KIND = 400,
    MAX_NAME_LENGTH = 256
};

json_t *denials_add(json_t *denials, const char *kind, struct bytes name, int64_t count)
{
    AUTO_JSON json_t *text = json_text((struct bytes){name.data, MIN(name.length, MAX_NAME_LENGTH)});
    size_t of_kind = 0;
    size_t index;
    json_t *entry;

    json_array_foreach (denials, index, entry) {
        if (strcmp(json_get_string(entry, "kind"), kind) != 0)
            continue;
        of_kind++;
        if (json_equal(json_object_get(entry, "name"), text)) {
            json_integer_set(json_object_get(entry, "count"), json_get_integer(entry, "count") + count);
            return entry;
        }
    }
    if (of_kind >= MAX_ENTRIES_PER_KIND)
        return NULL;
    entry = json_pack("{ss sO sI}", "kind", kind, "name", text, "count", (json_int_t)count);
    json_array_append_new(denials, entry);
    return entry;
}
