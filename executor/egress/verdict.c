#include "executor/egress/verdict.h"

enum {
    MAX_SHOWN_ENTRIES = 10
};

/* The words follow the destination. `limit` is the key of the setting whose value ends them. */
static const struct {
    const char *name;
    const char *words;
    const char *limit;
} verdicts[VERDICT_COUNT] = {
    [VERDICT_ALLOWED] = {"allowed", "is allowed", NULL},
    [VERDICT_UNKNOWN_HOST] = {"unknown-host", "is allowed, but its name could not be resolved", NULL},
    [VERDICT_UNREACHABLE] = {"unreachable", "is allowed, but did not accept a connection", NULL},
    [VERDICT_NOT_LISTED] = {"not-listed", "is not on the network allow-list, which has", NULL},
    [VERDICT_PRIVATE_ADDRESS] = {"private-address",
                                 "resolves to an address that is not public. Only the operator can allow "
                                 "that, under private_addresses",
                                 NULL},
    [VERDICT_MALFORMED] = {"malformed",
                           "was refused because the request is not well-formed HTTP for a proxy. Use urllib, "
                           "requests or httpx with an http:// or https:// URL",
                           NULL},
    [VERDICT_HOST_HEADER] = {"host-header",
                             "was refused because the Host header names another host. Leave that header out",
                             NULL},
    [VERDICT_SECOND_REQUEST] = {"second-request",
                                "was cut off because data followed the request. Plain HTTP takes one request "
                                "per connection",
                                NULL},
    [VERDICT_NOT_TLS] =
        {"not-tls",
         "was cut off because the tunnel did not begin with a TLS handshake. Only HTTP and TLS "
         "can leave the sandbox",
         NULL},
    [VERDICT_TLS_NAME] =
        {"tls-name",
         "was cut off because the TLS server name was another, missing or encrypted. It must "
         "be the host that was asked for",
         NULL},
    [VERDICT_CONNECTION_LIMIT] = {"connection-limit",
                                  "was refused because the job has used up its connections. Make fewer "
                                  "requests, or reuse one HTTPS session. The limit is",
                                  "connections"},
    [VERDICT_UPLOAD_LIMIT] = {"upload-limit",
                              "was cut off because the job has sent too much. Send less. The limit in MiB is",
                              "upload_mib"},
    [VERDICT_DOWNLOAD_LIMIT] = {"download-limit",
                                "was cut off because the job has received too much. Fetch less. The limit in "
                                "MiB is",
                                "download_mib"},
    [VERDICT_TOO_MANY_REFUSALS] = {"too-many-refusals",
                                   "was refused after so many other refusals that it is only counted", NULL},
};

const char *verdict_label(enum verdict verdict)
{
    return verdicts[verdict].name;
}

bool verdict_is_refusal(enum verdict verdict)
{
    return verdict >= VERDICT_NOT_LISTED;
}

static void append_entries(struct buffer *out, const json_t *entries)
{
    size_t count = json_array_size(entries);

    if (count == 0)
        buffer_append_string(out, " no entry");
    for (size_t i = 0; i < count && i < MAX_SHOWN_ENTRIES; i++)
        buffer_printf(out, "%s %s", i > 0 ? "," : "", json_string_value(json_array_get(entries, i)));
    if (count > MAX_SHOWN_ENTRIES)
        buffer_printf(out, " and %zu more", count - MAX_SHOWN_ENTRIES);
}

char *verdict_explain(enum verdict verdict, const struct destination *destination, const json_t *network)
{
    AUTO_FREE char *name = destination->host[0] ? destination_format(destination) : xstrdup("A connection");
    struct buffer words = {0};

    buffer_printf(&words, "%s %s", name, verdicts[verdict].words);
    if (verdict == VERDICT_NOT_LISTED)
        append_entries(&words, json_object_get(network, "allow"));
    if (verdicts[verdict].limit)
        buffer_printf(&words, " %lld", (long long)json_get_integer(network, verdicts[verdict].limit));
    buffer_append_string(&words, ".");
    return buffer_take(&words);
}
