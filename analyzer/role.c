#include "analyzer/role.h"

#include <stdlib.h>
#include <string.h>

#include "analyzer/gate.h"
#include "common/confine.h"
#include "common/log.h"
#include "protocol/link.h"

/* A gate for one list of rule sets, made when a job first asks for that list. */
struct prepared {
    json_t *names;
    struct gate *gate;
    struct prepared *next;
};

struct shelf {
    json_t *rule_sets;
    struct prepared *prepared;
};

struct analyzer {
    struct role *role;
    struct link *scheduler;
    struct gate *open_gate;
    struct shelf shelf;
};

static void shelf_release(struct shelf *shelf)
{
    for (struct prepared *entry = shelf->prepared, *next; entry; entry = next) {
        next = entry->next;
        json_decref(entry->names);
        gate_delete(entry->gate);
        free(entry);
    }
    json_decref(shelf->rule_sets);
}

/* All the rules of the named sets, under their digests joined by +. */
static json_t *join_sets(const json_t *rule_sets, const json_t *names, struct error *err)
{
    AUTO_BUFFER struct buffer digest = {0};
    AUTO_JSON json_t *rules = json_array();
    json_t *name;
    size_t index;

    json_array_foreach (names, index, name) {
        const json_t *set = json_is_string(name) ? json_object_get(rule_sets, json_string_value(name)) : NULL;

        if (!set) {
            error_format(err, 0, "a rule set of this job is not loaded");
            return NULL;
        }
        buffer_printf(&digest, "%s%s", index > 0 ? "+" : "", json_get_string(set, "digest"));
        json_array_extend(rules, json_object_get(set, "rules"));
    }
    if (digest.length > 0)
        return json_pack("{ss sO}", "digest", digest.data, "rules", rules);
    error_format(err, 0, "this job has no rule set");
    return NULL;
}

static struct gate *shelf_gate(struct shelf *shelf, json_t *names, struct error *err)
{
    for (const struct prepared *entry = shelf->prepared; entry; entry = entry->next)
        if (json_equal(entry->names, names))
            return entry->gate;

    AUTO_JSON json_t *joined = join_sets(shelf->rule_sets, names, err);
    struct gate *gate = joined ? gate_new(joined, err) : NULL;
    if (gate) {
        struct prepared *entry = xmalloc(sizeof(*entry));

        *entry = (struct prepared){json_incref(names), gate, shelf->prepared};
        shelf->prepared = entry;
    }
    return gate;
}

static int reload(void *context, json_t *settings, struct error *err)
{
    struct analyzer *analyzer = context;
    struct shelf shelf = {.rule_sets = json_incref(json_object_get(settings, "rule_sets"))};
    const char *name;
    json_t *set;

    json_object_foreach (shelf.rule_sets, name, set) {
        AUTO_JSON json_t *names = json_pack("[s]", name);

        if (!shelf_gate(&shelf, names, err)) {
            shelf_release(&shelf);
            return -1;
        }
    }
    shelf_release(&analyzer->shelf);
    analyzer->shelf = shelf;
    return 0;
}

static json_t *judge(struct analyzer *analyzer, const struct message *message, struct buffer *runnable)
{
    const json_t *names = json_object_get(message->header, "files");
    size_t count = json_array_size(names);
    AUTO_FREE struct gate_file *files = xcalloc(count + 1, sizeof(*files));
    struct gate *gate = analyzer->open_gate;
    struct error err;

    if (!json_is_false(json_object_get(message->header, "gate")))
        gate = shelf_gate(&analyzer->shelf, json_object_get(message->header, "rule_sets"), &err);
    if (!gate)
        return json_pack("{sb s{ss so} s[]}", "allowed", false, "error", "name", "GateFailure", "value",
                         json_text(bytes_of(err.message)), "findings");

    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(names, i));

        files[i] = (struct gate_file){name ? name : "", message_part(message, i + 1)};
    }
    struct gate_request request = {
        .code = message_part(message, 0),
        .files = files,
        .file_count = count,
        .context = json_object_get(message->header, "context"),
        .in_session = json_get_bool(message->header, "session"),
    };
    return gate_check(gate, &request, runnable);
}

static void on_message(void *context, struct message *message)
{
    struct analyzer *analyzer = context;
    AUTO_BUFFER struct buffer runnable = {0};
    json_t *verdict = judge(analyzer, message, &runnable);
    struct bytes text = buffer_bytes(&runnable);

    json_object_set_new(verdict, "type", json_string("verdict"));
    link_send(analyzer->scheduler, verdict, &text, 1);
    message_delete(message);
}

static void on_close(void *context, const struct error *why)
{
    struct analyzer *analyzer = context;

    if (why)
        log_warning("link to the scheduler: %s", why->message);
    link_delete(analyzer->scheduler);
    analyzer->scheduler = NULL;
}

static void attach(void *context, const char *peer, int fd)
{
    struct analyzer *analyzer = context;
    /* The scheduler is trusted, and has applied the operator's size limits. */
    struct link_options options = {
        .max_message_size = UINT32_MAX, .on_message = on_message, .on_close = on_close, .context = analyzer};

    (void)peer;
    link_delete(analyzer->scheduler);
    analyzer->scheduler = link_new(role_loop(analyzer->role), fd, &options);
}

static void stop(void *context)
{
    struct analyzer *analyzer = context;

    link_delete(analyzer->scheduler);
    gate_delete(analyzer->open_gate);
    shelf_release(&analyzer->shelf);
    free(analyzer);
}

static void *start(struct role *role, json_t *settings, struct error *err)
{
    struct analyzer *analyzer = xcalloc(1, sizeof(*analyzer));

    analyzer->role = role;
    analyzer->open_gate = gate_new(NULL, err);
    if (!analyzer->open_gate || confine_self(&(struct confinement){0}, err) < 0 ||
        reload(analyzer, settings, err) < 0) {
        stop(analyzer);
        return NULL;
    }
    role_ready(role);
    return analyzer;
}

const struct role_type analyzer_role = {
    .name = "analyzer",
    .start = start,
    .reload = reload,
    .attach = attach,
    .stop = stop,
};
