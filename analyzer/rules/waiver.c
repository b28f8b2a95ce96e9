#include "analyzer/rules/waiver.h"

#include <ctype.h>
#include <sodium.h>

#include "analyzer/rules/rule_index.h"
#include "common/clock.h"
#include "common/text.h"

enum {
    DIGEST_LENGTH = 2 * crypto_hash_sha256_BYTES,
    MAX_REASON_LENGTH = 1024, /* each waived finding repeats it */
    SECONDS_IN_DAY = 24 * 60 * 60
};

#define SCOPE_KEYS "user", "tenant", "digest"

static const char *const waiver_keys[] = {"rule", SCOPE_KEYS, "until", "reason", NULL};
static const char *const scope_keys[] = {SCOPE_KEYS, NULL};

static json_t *read_digest(const struct yaml_item *item, struct error *err)
{
    const char *text = item->text.data;
    char digest[DIGEST_LENGTH];

    if (starts_with(item->text, "sha256:") || starts_with(item->text, "sha256="))
        text += strlen("sha256:");
    if (strlen(text) != DIGEST_LENGTH || strspn(text, "0123456789abcdefABCDEF") != DIGEST_LENGTH) {
        yaml_item_format_error(item, err, "a \"digest\" is the %d hex digits of the block's SHA-256",
                               DIGEST_LENGTH);
        return NULL;
    }
    for (size_t i = 0; i < DIGEST_LENGTH; i++)
        digest[i] = (char)tolower((unsigned char)text[i]);
    return json_stringn(digest, DIGEST_LENGTH);
}

/* An empty value must not be taken for a missing key, which would widen the waiver. */
static int read_scope(const struct yaml_item *list, json_t *waiver, struct error *err)
{
    const char *key = list->key->text.data;
    const char *text;

    if (rule_yaml_count(list) == 0)
        return yaml_item_error(list, err, "\"%s\" is empty", key);
    json_object_set_new(waiver, key, json_array());
    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        const struct yaml_item *item = rule_yaml_entry(list, i);

        if (yaml_item_string(item, &text, err) < 0)
            return -1;
        if (!*text)
            return yaml_item_error(item, err, "\"%s\" is empty", key);
        if (json_array_append_new(json_object_get(waiver, key),
                                  string_is(key, "digest") ? read_digest(item, err) : json_text(item->text)) <
            0)
            return -1;
    }
    return 0;
}

/* A date lasts to the end of that day. */
static int read_end(const struct yaml_item *until, int64_t *end_us, struct error *err)
{
    if (!clock_parse_date(until->text.data, end_us))
        return yaml_item_error(
            until, err, "\"until\" must be a date, such as 2027-03-01 or 2027-03-01T12:00Z, not \"%s\"",
            until->text.data);
    if (!strchr(until->text.data, ':'))
        *end_us += (int64_t)SECONDS_IN_DAY * US_PER_SECOND;
    return 0;
}

static int read_waiver(const struct yaml_item *item, json_t *waiver, json_t *warnings, struct error *err)
{
    const struct yaml_item *rule = yaml_item_get(item, "rule");
    const struct yaml_item *until = yaml_item_get(item, "until");
    const struct yaml_item *reason = yaml_item_get(item, "reason");
    const char *id;
    int64_t end_us;

    if (yaml_item_check_keys(item, waiver_keys, err) < 0)
        return -1;
    if (!rule || !until)
        return yaml_item_error(item, err, "a waiver needs \"%s\"", rule ? "until" : "rule");
    if (yaml_item_string(rule, &id, err) < 0 || read_end(until, &end_us, err) < 0)
        return -1;
    if (string_is(id, RULE_ID_SYNTAX) || string_is(id, RULE_ID_LIMIT))
        return yaml_item_error(rule, err, "\"%s\" cannot be waived: it means that the code was not checked",
                               id);
    for (const char *const *key = scope_keys; *key; key++)
        if (yaml_item_get(item, *key) && read_scope(yaml_item_get(item, *key), waiver, err) < 0)
            return -1;
    if (json_object_size(waiver) == 0)
        return yaml_item_error(
            item, err,
            "a waiver needs a \"user\", a \"tenant\" or a \"digest\" (to change a rule for "
            "everyone, use \"overrides\")");
    if (reason && reason->text.length > MAX_REASON_LENGTH)
        return yaml_item_error(reason, err, "a \"reason\" may have %d bytes", MAX_REASON_LENGTH);
    json_object_set_new(waiver, "end_us", json_integer(end_us));
    if (clock_wall_us() >= end_us)
        rule_yaml_warn(warnings, item, "this waiver of rule \"%s\" has expired: it lasted until %s", id,
                       until->text.data);
    return rule_yaml_copy_sentence(item, "reason", waiver, err);
}

json_t *waiver_read(const struct yaml_item *item, json_t *warnings, struct error *err)
{
    AUTO_JSON json_t *waiver = json_object();

    return read_waiver(item, waiver, warnings, err) < 0 ? NULL : json_incref(waiver);
}

static void add_digest(json_t *digests, struct bytes text)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    AUTO_BUFFER struct buffer hex = {0};

    crypto_hash_sha256(hash, (const unsigned char *)(text.data ? text.data : ""), text.length);
    text_append_hex(&hex, (struct bytes){(const char *)hash, sizeof(hash)});
    json_array_append_new(digests, json_string(hex.data));
}

/* Each of these texts determines the one that runs. */
static bool has_digest(const json_t *wanted, struct waiver_subject *subject)
{
    if (!subject->runnable)
        return false;
    if (!subject->digests) {
        subject->digests = json_array();
        add_digest(subject->digests, subject->request->code);
        add_digest(subject->digests, *subject->runnable);
        if (subject->request->original.data)
            add_digest(subject->digests, subject->request->original);
    }
    JSON_FOR_EACH (digest, subject->digests)
        if (json_has_string(wanted, json_string_value(digest)))
            return true;
    return false;
}

static bool allows_name(const json_t *names, const char *name)
{
    return !names || (name && json_has_string(names, name));
}

const char *waiver_find(const json_t *rule, struct waiver_subject *subject)
{
    const struct gate_request *request = subject->request;

    JSON_FOR_EACH (waiver, json_object_get(rule, "waivers")) {
        const json_t *digests = json_object_get(waiver, "digest");

        if (allows_name(json_object_get(waiver, "user"), request->user) &&
            allows_name(json_object_get(waiver, "tenant"), request->tenant) &&
            (request->time_us ? request->time_us : clock_wall_us()) < json_get_integer(waiver, "end_us") &&
            (!digests || has_digest(digests, subject)))
            return json_get_string(waiver, "reason");
    }
    return NULL;
}
