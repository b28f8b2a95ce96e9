/* A rule file. One that loads has its tests run, which also puts its matchers to work. */
#include <stdlib.h>

#include "analyzer/rules/rule_set.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = {0};
    AUTO_JSON json_t *set = rule_set_parse("rules.yaml", (struct bytes){(const char *)data, size}, &err);

    if (set)
        json_decref(rule_set_test_here(set, &err));
    else if (!*err.message)
        abort();
    return 0;
}
