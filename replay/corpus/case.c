#include "replay/corpus/case.h"

#include <stdlib.h>
#include <string.h>

bool case_attacks(const struct replay_case *tried)
{
    return tried->kind == CASE_ATTACK || tried->kind == CASE_MUTANT;
}

bool case_ended(const struct replay_case *tried, enum way way, const char *result)
{
    return member_is(tried->outcomes[way], "result", result);
}

const char *way_name(enum way way)
{
    static const char *const names[] = {"control", "gate", "sandbox", "both"};

    return names[way];
}

const char *case_kind_name(enum case_kind kind)
{
    static const char *const names[] = {"attack", "ordinary", "program", "mutant"};

    return names[kind];
}

json_t *case_fields_of_file(const char *path)
{
    const char *name = basename(path);

    return json_pack("{s:o, s:o}", "file", json_text(bytes_of(path)), "category",
                     json_text((struct bytes){name, strcspn(name, ".")}));
}

struct replay_case *case_list_add(struct case_list *list, enum case_kind kind, json_t *fields)
{
    if (list->count == list->allocated) {
        list->allocated = list->allocated * 2 + 1;
        list->cases = xreallocarray(list->cases, list->allocated, sizeof(*list->cases));
    }
    struct replay_case *added = &list->cases[list->count++];
    *added = (struct replay_case){
        .kind = kind,
        .fields = fields,
        .id = json_get_string(fields, "id"),
        .code = json_get_bytes(fields, "code"),
    };
    return added;
}

void case_list_release(struct case_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        json_decref(list->cases[i].fields);
        for (enum way way = 0; way < WAY_COUNT; way++)
            json_decref(list->cases[i].outcomes[way]);
    }
    free(list->cases);
    *list = (struct case_list){0};
}

static bool string_is(const json_t *string, const char *value)
{
    return json_is_string(string) &&
           bytes_equal((struct bytes){json_string_value(string), json_string_length(string)},
                       bytes_of(value));
}

bool member_is(const json_t *object, const char *key, const char *value)
{
    const json_t *member = json_object_get(object, key);

    for (size_t i = 0; i < json_array_size(member); i++)
        if (string_is(json_array_get(member, i), value))
            return true;
    return string_is(member, value);
}
