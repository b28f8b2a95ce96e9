#include "executor/sandbox/denials.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/text.h"

/* Per kind, so that a job cannot crowd out the refused system calls with paths of its own choice. */
enum {
    MAX_ENTRIES_PER_KIND = 400,
    MAX_NAME_LENGTH = 256
};

struct denial *denials_add(struct denials *denials, enum denial_kind kind, struct bytes name, int64_t count)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t of_kind = 0;

    text_append_repaired(&text, (struct bytes){name.data, MIN(name.length, MAX_NAME_LENGTH)});
    name = buffer_bytes(&text);
    FOR_EACH (denial, *denials) {
        of_kind += denial->kind == kind;
        if (denial->kind == kind && bytes_equal(denial->name, name)) {
            denial->count += count;
            return denial;
        }
    }
    if (of_kind >= MAX_ENTRIES_PER_KIND)
        return NULL;
    denials->items = xreallocarray(denials->items, denials->count + 1, sizeof(*denials->items));
    denials->items[denials->count] = (struct denial){kind, {xmemdup(name), name.length}, count, NULL};
    return &denials->items[denials->count++];
}

void denial_explain(struct denial *denial, const char *words)
{
    if (!denial || (denial->message && strstr(denial->message, words)))
        return;
    AUTO_FREE char *before = (char *)denial->message;
    denial->message = before ? xasprintf("%s %s", before, words) : xstrdup(words);
}

void denials_clear(struct denials *denials)
{
    FOR_EACH (denial, *denials) {
        free((char *)denial->name.data);
        free((char *)denial->message);
    }
    free(denials->items);
    *denials = (struct denials){0};
}
