#include "analyzer/bash/outline.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#include "analyzer/compare.h"

enum {
    MAX_GAP_SPELLING = 80
};

static const char *const system_folders[] = {"/bin/",      "/sbin/",          "/usr/bin/",
                                             "/usr/sbin/", "/usr/local/bin/", NULL};

bool shell_invocation_may_be(const struct shell_invocation *invocation, const char *name)
{
    const struct shell_value *program = &invocation->argv.items[0];

    if (!program->is_glob || program->text.length > NAME_MAX)
        return string_is(invocation->name, name);
    for (const char *const *folder = system_folders; *folder; folder++) {
        char path[2 * NAME_MAX];

        snprintf(path, sizeof(path), "%s%s", *folder, name);
        if (fnmatch(shell_value_text(program), path, FNM_PATHNAME) == 0)
            return true;
    }
    return string_is(invocation->name, name);
}

bool shell_invocation_is_plain(const struct shell_invocation *invocation)
{
    const struct shell_value *program = &invocation->argv.items[0];
    struct bytes folder = {shell_value_text(program), program->text.length - strlen(invocation->name)};

    if (program->is_uncertain)
        return false;
    for (const char *const *known = system_folders; *known && folder.length > 0; known++)
        if (bytes_equal(folder, bytes_of(*known)))
            return true;
    return folder.length == 0;
}

void shell_value_spell(const struct shell_value *value, const struct unit *unit, struct buffer *out)
{
    const char *text = shell_value_text(value);
    struct bytes source = buffer_bytes(&unit->source.text);

    for (size_t at = 0; at < value->text.length; at++) {
        size_t length = strcspn(text + at, SHELL_GAP);

        buffer_append(out, text + at, length);
        at += length;
        if (at == value->text.length)
            break;

        struct span origin = placed_text_locate(&value->text, span_between(at, at + 1));
        if (origin.end <= source.length)
            buffer_append(out, source.data + origin.start, MIN(origin.end - origin.start, MAX_GAP_SPELLING));
    }
}
