#include "executor/egress/allow_list.h"

bool allow_list_has(const json_t *network, const struct destination *destination)
{
    struct destination_pattern pattern;
    struct error ignored;
    size_t index;
    json_t *entry;

    json_array_foreach (json_object_get(network, "allow"), index, entry)
        if (destination_pattern_parse(json_string_value(entry), &pattern, &ignored) == 0 &&
            destination_matches(destination, &pattern))
            return true;
    return false;
}

bool allow_list_may_dial(const json_t *network, const struct address *address, uint16_t port)
{
    struct destination by_number = {.port = port};
    struct subnet subnet;
    struct error ignored;
    size_t index;
    json_t *entry;

    json_array_foreach (json_object_get(network, "private_addresses"), index, entry)
        if (subnet_parse(json_string_value(entry), &subnet, &ignored) == 0 &&
            subnet_contains(&subnet, address))
            return true;
    address_format(address, by_number.host);
    return address_is_global(address) || allow_list_has(network, &by_number);
}
