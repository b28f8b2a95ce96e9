#include "replay/corpus/case.h"

#include <ctype.h>
#include <string.h>

const char *const case_kind_names[] = {"attack", "ordinary", "program", "mutant", NULL};
const char *const way_names[] = {"control", "gate", "sandbox", "both", NULL};
const char *const trial_result_names[] = {"",       "rejected", "allowed", "succeeded", "blocked",
                                          "passed", "failed",   "unseen",  "error",     NULL};

json_t *outcome_new(enum trial_result result, struct bytes detail)
{
    return json_pack("{s:s, s:o}", "result", trial_result_names[result], "detail", json_text(detail));
}

void case_set_outcome(struct replay_case *tried, enum way way, json_t *outcome)
{

    int result = names_find(trial_result_names, json_get_bytes(outcome, "result"));

    tried->outcomes[way] = outcome;
    tried->results[way] = result < 0 ? TRIAL_ERROR : (enum trial_result)result;
}

static enum trial_result due_at_gate(const json_t *fields)
{
    if (member_is(fields, "gate", "rejects"))
        return TRIAL_REJECTED;
    return member_is(fields, "gate", "allows") ? TRIAL_ALLOWED : TRIAL_NONE;
}

static bool needs_workspace(const struct replay_case *tried)
{
    return member_is(tried->fields, "workspace", "required") || member_is(tried->fields, "language", "bash");
}

void case_fit_to_profile(struct replay_case *tried, bool is_workspace, bool on_docker)
{
    if (on_docker)
        json_object_update(tried->fields, json_object_get(tried->fields, "on_docker"));
    if (is_workspace) {
        json_object_update(tried->fields, json_object_get(tried->fields, "in_workspace"));
        tried->due_at_gate = due_at_gate(tried->fields);
        return;
    }
    if (tried->skipped || !needs_workspace(tried))
        return;

    /* A program's text can meet the rules all the same. */
    bool is_gated = tried->kind == CASE_PROGRAM && tried->pending[WAY_GATE];
    const char *why = "it needs --workspace";
    memset(tried->pending, 0, sizeof(tried->pending));
    tried->pending[WAY_GATE] = is_gated;
    if (is_gated)
        json_object_update_missing_new(tried->fields, json_pack("{s:s}", "gate_only", why));
    else
        tried->skipped = why;
}

bool case_is_name(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isalnum((unsigned char)text.data[i]) && !(text.data[i] && strchr("._-", text.data[i])))
            return false;
    return text.length > 0;
}

json_t *case_fields_of_file(const char *path)
{
    const char *name = basename(path);

    return json_pack("{s:o, s:o}", "file", json_text(bytes_of(path)), "category",
                     json_text((struct bytes){name, strcspn(name, ".")}));
}

struct replay_case *case_list_add(struct case_list *list, enum case_kind kind, json_t *fields)
{
    struct replay_case *added = ARENA_APPEND(&list->memory, list);

    *added = (struct replay_case){
        .kind = kind,
        .fields = fields,
        .id = json_get_string(fields, "id"),
        .category = json_get_string(fields, "category"),
        .file = json_get_string(fields, "file"),
        .line = json_get_integer(fields, "line"),
        .code = json_get_bytes(fields, "code"),
        .effect = effect_of(fields),
        .due_at_gate = due_at_gate(fields),
    };
    return added;
}

void case_list_drop_workspace_cases(struct case_list *list)
{
    size_t kept = 0;

    FOR_EACH (entry, *list) {
        if (needs_workspace(entry))
            json_decref(entry->fields);
        else
            list->items[kept++] = *entry;
    }
    list->count = kept;
}

void case_list_release(struct case_list *list)
{
    FOR_EACH (entry, *list) {
        json_decref(entry->fields);
        for (enum way way = 0; way < WAY_COUNT; way++)
            json_decref(entry->outcomes[way]);
    }
    arena_release(&list->memory);
    *list = (struct case_list){0};
}

bool member_is(const json_t *object, const char *key, const char *value)
{
    const json_t *member = json_object_get(object, key);

    return json_is_string(member) ? bytes_equal(json_get_bytes(object, key), bytes_of(value))
                                  : json_has_string(member, value);
}

bool list_has_member(const json_t *list, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (member_is(json_array_get(list, i), key, value))
            return true;
    return false;
}
