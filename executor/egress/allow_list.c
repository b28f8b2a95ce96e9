#include "executor/egress/allow_list.h"

bool allow_list_has(const struct network_settings *network, const struct destination *destination)
{
    struct destination_pattern pattern;

    FOR_EACH (entry, network->allow)
        if (destination_pattern_parse(*entry, &pattern, IGNORE_ERROR) == 0 &&
            destination_matches(destination, &pattern))
            return true;
    return false;
}

bool allow_list_may_dial(const struct network_settings *network, const struct address *address, uint16_t port)
{
    struct destination by_number = {.port = port};
    struct subnet subnet;

    FOR_EACH (entry, network->private_addresses)
        if (subnet_parse(*entry, &subnet, IGNORE_ERROR) == 0 && subnet_contains(&subnet, address))
            return true;
    address_format(address, by_number.host);
    return address_is_global(address) || allow_list_has(network, &by_number);
}
