/* What a peer sends to a ZeroMQ socket. The first byte chooses the socket's state, the second how it is cut
 * up. */
#include <stdlib.h>
#include <sys/param.h>

#include "broker/zmtp.h"

static bool scan(struct zmtp_scanner scanner, struct bytes input, size_t step, size_t *cost)
{
    for (size_t at = 0; at < input.length; at += step)
        if (!zmtp_scan(&scanner, (struct bytes){input.data + at, MIN(step, input.length - at)}, cost))
            return false;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;

    const struct zmtp_scanner scanner = {.encrypted = data[0] & 1, .admitted = data[0] & 2};
    struct bytes input = {(const char *)data + 2, size - 2};
    size_t whole_cost = 0;
    size_t cut_cost = 0;
    bool accepted = scan(scanner, input, size, &whole_cost);

    if (accepted != scan(scanner, input, 1 + data[1], &cut_cost) || whole_cost != cut_cost)
        abort();
    /* Nothing that libzmq would keep gets past a socket that has not admitted the peer. */
    if (accepted && scanner.encrypted && !scanner.admitted && whole_cost > 0)
        abort();
    return 0;
}
