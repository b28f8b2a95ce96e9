/* schemas/config.schema.json is made from config/schema.c. When they differ, this writes the new one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "config/schema.h"

#define SHIPPED LOCKGATE_SOURCE_DIR "/schemas/config.schema.json"
#define FRESH "config.schema.json"
#define NAME_PATTERN "^[A-Za-z0-9_-]{1,64}$"
#define DUMP_FLAGS (JSON_INDENT(2) | JSON_REAL_PRECISION(15))

static json_t *section_schema(const struct field *table);

static json_t *bound(double value)
{
    return value == (double)(json_int_t)value ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *text_schema(const struct field *field)
{
    if (!field->names)
        return json_pack("{ss si}", "type", "string", "minLength", 1);

    json_t *names = json_array();
    for (const char *const *name = field->names; *name; name++)
        json_array_append_new(names, json_string(*name));
    return json_pack("{so}", "enum", names);
}

static json_t *one_or_list(const struct field *field, int fewest)
{
    return json_pack("{s[o {ss si so}]}", "anyOf", text_schema(field), "type", "array", "minItems", fewest,
                     "items", text_schema(field));
}

static json_t *value_schema(const struct field *field)
{
    switch (field->kind) {
    case KIND_INTEGER:
    case KIND_NUMBER:
        return json_pack("{ss so so}", "type", field->kind == KIND_INTEGER ? "integer" : "number", "minimum",
                         bound(field->min), "maximum", bound(field->max));
    case KIND_BOOL:
        return json_pack("{ss}", "type", "boolean");
    case KIND_TEXTS:
        return one_or_list(field, 0);
    case KIND_STRUCT:
    case KIND_POINTER:
        return section_schema(field->members);
    case KIND_MAP:
        return json_pack("{ss si s{ss} so}", "type", "object", "minProperties", 1, "propertyNames", "pattern",
                         NAME_PATTERN, "additionalProperties", section_schema(field->members));
    default:
        return field->syntax == SYNTAX_RULES ? one_or_list(field, 1) : text_schema(field);
    }
}

static json_t *section_schema(const struct field *table)
{
    json_t *properties = json_object();

    for (const struct field *field = table; field->name; field++) {
        if (field->syntax == SYNTAX_DERIVED)
            continue;
        json_t *schema = value_schema(field);

        if (field->absent == AS_NULL && !field->members)
            schema = json_pack("{s[o {ss}]}", "anyOf", schema, "type", "null");
        if (field->fallback)
            json_object_set_new(schema, "description", json_sprintf("Default: %s", field->fallback));
        json_object_set_new(properties, field->name, schema);
    }
    return json_pack("{s[ss] sb so}", "type", "object", "null", "additionalProperties", false, "properties",
                     properties);
}

static void the_shipped_schema_has_the_keys_and_ranges_of_the_table(void **state)
{
    AUTO_JSON json_t *shipped = json_load_file(SHIPPED, 0, NULL);
    AUTO_JSON json_t *fresh =
        json_pack("{ss ss ss}", "$schema", "http://json-schema.org/draft-07/schema#", "title",
                  "lockgate config file", "description", "docs/configuration.md explains each key.");

    (void)state;
    json_object_update_new(fresh, section_schema(config_fields));
    if (json_equal(shipped, fresh))
        return;
    assert_int_equal(json_dump_file(fresh, FRESH, DUMP_FLAGS), 0);
    fail_msg("%s is out of date; replace it with %s, from this test's folder", SHIPPED, FRESH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shipped_schema_has_the_keys_and_ranges_of_the_table),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
