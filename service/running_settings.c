#include "service/running_settings.h"

#include "analyzer/rules/rule_set.h"

int service_load_rules(struct settings *settings, struct error *err)
{
    if (!settings->gate || settings->uplink)
        return 0;

    struct texts names = settings_rule_names(settings, &settings->memory);
    FOR_EACH (name, names) {
        json_t *set = rule_set_load(*name, err);

        if (!set)
            return -1;
        settings_add_rule_set(settings, *name, set);
    }
    return 0;
}
