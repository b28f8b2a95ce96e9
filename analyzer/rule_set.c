#include "analyzer/rule_set.h"

json_t *rule_set_load(const char *path_or_pack, struct error *err)
{
    (void)path_or_pack;
    error_format(err, 0, "this build has no rule engine; use --no-gate");
    return NULL;
}
