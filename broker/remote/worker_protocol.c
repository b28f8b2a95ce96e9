#include "broker/remote/worker_protocol.h"

#include <string.h>

#include "broker/lockdown.h"
#include "common/clock.h"

enum {
    /* Both streams, and the text and rich results of the report. */
    OUTPUT_COPIES = 8
};

size_t trunk_message_size(json_t *profiles)
{
    return (size_t)(profiles_largest_limit(profiles, "files_mib") * MIB +
                    profiles_largest_limit(profiles, "output_kib") * KIB * OUTPUT_COPIES);
}

bool trunk_send(void *socket, const struct bytes *route, json_t *header, const struct bytes *parts,
                size_t part_count)
{
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, header);
    json_decref(header);

    const struct bytes head[] = {route ? *route : bytes_of(""), buffer_bytes(&text)};
    return frames_send(socket, head + !route, COUNT_OF(head) - !route, parts, part_count) == 0;
}

json_t *trunk_header(const struct frames *message, size_t index)
{
    struct error ignored;
    AUTO_JSON json_t *header =
        !message->truncated && index < message->count ? json_parse(message->items[index], &ignored) : NULL;

    return json_is_object(header) ? json_incref(header) : NULL;
}

bool trunk_type_is(const json_t *header, const char *const *types)
{
    for (; *types; types++)
        if (bytes_equal(json_get_bytes(header, "type"), bytes_of(*types)))
            return true;
    return false;
}

void trunk_start_pings(struct event *timer, double timeout_seconds)
{
    struct timeval period =
        clock_timeval((int64_t)(timeout_seconds * US_PER_SECOND / TRUNK_PINGS_PER_TIMEOUT));

    evtimer_add(timer, &period);
}
