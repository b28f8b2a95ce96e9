#include "broker/remote/offer.h"

#include <string.h>

#include "config/schema.h"
#include "config/upstream_proxy.h"

/* Every other key must match, so that one added later is compared unless somebody decides otherwise. */
static const char *const host_keys[] = {"python", "image",   "emulate", "snapshot", "runtime",
                                        "root",   "preload", "warm",    "rules",    NULL};

static int compare(json_t *ours, json_t *theirs, bool top, struct error *err)
{
    AUTO_JSON json_t *both = json_copy(ours);

    json_object_update_missing(both, theirs);
    JSON_FOR_EACH_MEMBER (key, value, both) {
        json_t *our = json_object_get(ours, key);
        json_t *their = json_object_get(theirs, key);

        if ((top && names_find(host_keys, bytes_of(key)) >= 0) || json_equal(our, their))
            continue;
        if (json_is_number(our) && json_is_number(their) &&
            json_number_value(our) == json_number_value(their))
            continue;
        if (!json_is_object(our) || !json_is_object(their))
            return error_set(err, "%s differs from the service's", key);
        if (compare(our, their, false, err) < 0)
            return error_prefix(err, "%s", key);
    }
    return 0;
}

int offer_check(const struct settings *settings, const char *name, json_t *theirs, const char *their_mode,
                struct error *err)
{
    const struct profile *ours = MAP_FIND(settings->profiles, name);

    if (!ours)
        return error_set(err, "the service has no such profile");
    AUTO_JSON json_t *written = fields_write(profile_fields, ours, json_object());
    if (compare(written, theirs, true, err) < 0)
        return -1;
    /* Each host may have its own proxy, but none may go round it, or check addresses less. */
    if ((ours->network || ours->packages) && strcmp(upstream_proxy_mode(settings), their_mode) != 0)
        return error_set(err, "upstream_proxy differs from the service's: both need one, with the same "
                              "\"resolve\", or neither");
    return 0;
}

const char *offer_keep_mode(const char *mode)
{
    int index = names_find(resolve_names, bytes_of(mode));

    if (index >= 0)
        return resolve_names[index];
    return *mode ? "unknown" : "";
}
