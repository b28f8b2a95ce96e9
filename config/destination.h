/* A host and port in their one canonical spelling, so that comparing two is comparing strings. Pure. */
#pragma once

#include "common/error.h"

enum {
    HOST_SIZE = 254,
    HTTP_PORT = 80
};

struct destination {
    char host[HOST_SIZE]; /* a lower-case name without a final dot, or an address without brackets */
    uint16_t port;
};

/* An entry of an allow-list. */
struct destination_pattern {
    struct destination destination;
    bool subdomains; /* it began with "*.": every name beneath the host, but not the host itself */
};

/* From untrusted NAME, IPV4 or [IPV6], then :PORT. With a `usual_port` of 0 the port must be there. */
bool destination_parse(struct bytes text, uint16_t usual_port, struct destination *out);
bool destination_equal(const struct destination *a, const struct destination *b);
bool destination_is_address(const struct destination *destination);
/* HOST:PORT, for the caller to free. */
char *destination_format(const struct destination *destination);

int destination_pattern_parse(const char *text, struct destination_pattern *out, struct error *err);
bool destination_matches(const struct destination *destination, const struct destination_pattern *pattern);
