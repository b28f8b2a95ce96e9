#include "broker/remote/offer.h"

#include "config/schema.h"

/* Every other key must match, so that one added later is compared unless somebody decides otherwise. */
static const char *const host_keys[] = {"python",  "image", "emulate", "runtime", "root",
                                        "preload", "warm",  "rules",   NULL};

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

int offer_check(const struct profile *ours, json_t *theirs, struct error *err)
{
    AUTO_JSON json_t *written = ours ? fields_write(profile_fields, ours, json_object()) : NULL;

    return written ? compare(written, theirs, true, err) : error_set(err, "the service has no such profile");
}
