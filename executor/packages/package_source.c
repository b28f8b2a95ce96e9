#include "executor/packages/package_source.h"

#include "config/destination.h"
#include "config/pin.h"
#include "config/schema.h"
#include "executor/launcher/certificates.h"
#include "executor/launcher/host_python.h"

static const struct field source_fields[] = {
    FIELD(package_source, error, .absent = AS_NULL),
    FIELD(package_source, index),
    FIELD(package_source, hosts),
    FIELD(package_source, ca_file),
    FIELD(package_source, pip_wheel),
    FIELD(package_source, python),
    FIELD(package_source, locked),
    {0},
};

/* For runner/install_packages.py. The cache's keys are digests of it. */
struct package_recipe {
    json_t *wanted;
    json_t *listed;
    int64_t size_mib;
    json_t *locked;
    const char *index;
    struct texts hosts;
    json_t *python;
};

static const struct field recipe_fields[] = {
    FIELD(package_recipe, wanted),   FIELD(package_recipe, listed),
    FIELD(package_recipe, size_mib), FIELD(package_recipe, locked),
    FIELD(package_recipe, index),    FIELD(package_recipe, hosts),
    FIELD(package_recipe, python),   {0},
};

int package_sources_add(struct package_sources *sources, const struct profile *profile, struct error *err)
{
    AUTO_JSON json_t *section =
        fields_write(fields_find(profile_fields, "packages")->members, profile->packages, json_object());
    AUTO_BUFFER struct buffer question = {0};
    AUTO_BUFFER struct buffer answer = {0};
    AUTO_BUFFER struct buffer certificates = {0};
    struct destination_pattern pattern;

    if (profile->packages->allow.count == 0)
        return error_set(err,
                         "nothing is allowed (list name==version under \"allow\", or remove the section)");
    json_append(&question, section);
    if (host_python_ask(profile->python, "-EsB", "runner/find_package_source.py", buffer_bytes(&question),
                        &answer, err) < 0)
        return -1;

    struct package_source *source = ARENA_APPEND(&sources->memory, sources);
    *source =
        (struct package_source){.name = profile->name, .answer = json_parse(buffer_bytes(&answer), err)};
    if (fields_read(source_fields, source->answer, source, &sources->memory, err) < 0)
        return error_set(err, "the interpreter could not read pip's settings (its traceback is in the log)");
    if (source->error)
        return error_set(err, "%s", source->error);
    FOR_EACH (host, source->hosts)
        if (destination_pattern_parse(*host, &pattern, err) < 0)
            return error_prefix(err, "the index");
    return certificates_load(source->ca_file, &certificates, err);
}

void package_sources_release(struct package_sources *sources)
{
    FOR_EACH (source, *sources)
        json_decref(source->answer);
    arena_release(&sources->memory);
    *sources = (struct package_sources){0};
}

json_t *package_source_recipe(const struct package_source *source, const struct package_settings *section,
                              struct texts pins, struct error *err)
{
    AUTO_JSON json_t *wanted = pins_choose(pins, section->allow, err);
    AUTO_JSON json_t *listed = pins_of_list(section->allow);
    struct package_recipe recipe = {wanted,        listed,        section->size_mib, source->locked,
                                    source->index, source->hosts, source->python};

    return wanted ? fields_write(recipe_fields, &recipe, json_object()) : NULL;
}
