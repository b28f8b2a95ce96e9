/* schemas/openapi.json against the tables of routes, request fields and result fields. */
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "broker/http/routes.h"
#include "protocol/request.h"
#include "protocol/status.h"
#include "tests/unit/unit.h"

#define SHIPPED LOCKGATE_SOURCE_DIR "/schemas/openapi.json"

static int load(void **state)
{
    AUTO_BUFFER struct buffer text = {0};

    if (buffer_read_file(&text, AT_FDCWD, SHIPPED, IGNORE_ERROR) == 0)
        *state = json_parse(buffer_bytes(&text), IGNORE_ERROR);
    return *state ? 0 : -1;
}

static int unload(void **state)
{
    json_decref(*state);
    return 0;
}

/* Follows a $ref, if there is one. */
static json_t *resolve(json_t *document, json_t *value)
{
    AUTO_FREE char *pointer = xstrdup(json_get_string(value, "$ref"));
    json_t *found = *pointer ? document : value;
    char *rest = NULL;

    for (const char *key = strtok_r(pointer, "#/", &rest); key; key = strtok_r(NULL, "/", &rest))
        found = json_object_get(found, key);
    return found;
}

static json_t *member(json_t *document, json_t *object, const char *key)
{
    return resolve(document, json_object_get(object, key));
}

static json_t *named_schema(json_t *document, const char *name)
{
    return json_object_get(json_object_get(json_object_get(document, "components"), "schemas"), name);
}

static json_t *path_item(json_t *document, const struct route *route)
{
    return json_object_get(json_object_get(document, "paths"), route->path);
}

static json_t *operation_of(json_t *document, const struct route *route)
{
    AUTO_FREE char *method = xstrdup(route->method);

    for (char *letter = method; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return json_object_get(path_item(document, route), method);
}

static json_t *json_body_of(json_t *document, const struct route *route)
{
    json_t *content =
        json_object_get(json_object_get(operation_of(document, route), "requestBody"), "content");

    return member(document, json_object_get(content, JSON_TYPE), "schema");
}

static void the_file_has_each_route_and_no_other(void **state)
{
    size_t route_count = 0;
    size_t operation_count = 0;

    for (const struct route *route = routes; route->method; route++, route_count++) {
        json_t *operation = operation_of(*state, route);

        if (!operation)
            fail_msg("%s %s is not described", route->method, route->path);
        assert_int_equal(json_object_get(operation, "requestBody") != NULL, route->body != BODY_NONE);
        assert_int_equal(json_body_of(*state, route) != NULL, route->body == BODY_JSON);
    }
    JSON_FOR_EACH_MEMBER (path, item, json_object_get(*state, "paths"))
        JSON_FOR_EACH_MEMBER (method, operation, item)
            operation_count += json_object_get(operation, "responses") != NULL;
    assert_int_equal(operation_count, route_count);
}

/* Requests */

/* A new object: for each field that the route's parameters and body name, whether it is required. */
static json_t *described_fields(json_t *document, const struct route *route)
{
    json_t *const owners[] = {path_item(document, route), operation_of(document, route)};
    json_t *body = json_body_of(document, route);
    json_t *fields = json_object();

    for (size_t i = 0; i < COUNT_OF(owners); i++)
        JSON_FOR_EACH (item, json_object_get(owners[i], "parameters")) {
            json_t *parameter = resolve(document, item);

            json_object_set_new(fields, json_get_string(parameter, "name"),
                                json_boolean(json_get_bool(parameter, "required")));
        }
    JSON_FOR_EACH_MEMBER (name, schema, json_object_get(body, "properties"))
        json_object_set_new(fields, name,
                            json_boolean(json_has_string(json_object_get(body, "required"), name)));
    if (route->body == BODY_RAW) { /* these two are the file's */
        json_object_del(fields, "path");
        json_object_del(fields, "mode");
        json_object_set_new(fields, "files", json_true());
    }
    return fields;
}

static bool is_among(const char *name, const char *const *names)
{
    return names_find(names, bytes_of(name)) >= 0;
}

/* The fields that a route takes although its schemas do not name them. */
static bool may_be_left_out(const struct route *route, const char *name)
{
    /* The route stands for its op, and the document's description says that any field may be in the query. */
    if (strcmp(name, "op") == 0 || (route->body != BODY_JSON && is_among(name, WORDS("v", "meta"))))
        return true;
    /* Whether these are valid depends on earlier requests, and this route can only say 400. */
    if (strcmp(route->path, "/v1/run") == 0)
        return is_among(name, WORDS("id", "session", "context"));
    if (strcmp(route->path, "/v1/jobs/{id}") == 0) /* a session has its own route */
        return is_among(name, WORDS("session", "context"));
    if (strcmp(route->path, "/v1/results") == 0) /* a `timeout` may be longer than the client's own */
        return is_among(name, WORDS("id", "timeout"));
    return strcmp(route->path, "/v1/status") == 0; /* none makes a difference */
}

static void check_request(json_t *document, const struct route *route, enum operation op)
{
    AUTO_JSON json_t *described = described_fields(document, route);

    for (const struct request_field *row = request_fields; row->field.name; row++) {
        const char *name = row->field.name;
        json_t *required = json_object_get(described, name);

        if (row->taken_by & 1U << op && !required && !may_be_left_out(route, name))
            fail_msg("%s %s lacks \"%s\"", route->method, route->path, name);
        if (row->needed_by & 1U << op && !json_is_true(required))
            fail_msg("%s %s does not require \"%s\"", route->method, route->path, name);
    }
    JSON_FOR_EACH_MEMBER (name, required, described)
        if (!request_field_find(bytes_of(name), op, IGNORE_ERROR))
            fail_msg("%s %s takes no \"%s\"", route->method, route->path, name);
}

static void each_operation_has_a_route_with_all_its_fields(void **state)
{
    unsigned seen = 0;

    for (const struct route *route = routes; route->method; route++) {
        const char *name = strcmp(route->path, "/v1/run") == 0 ? "run" : route->op;

        if (!name)
            continue;

        int op = names_find(operation_names, bytes_of(name));
        assert_true(op >= 0);
        check_request(*state, route, (enum operation)op);
        seen |= 1U << op;
    }
    assert_int_equal(seen, (1U << OP_COUNT) - 1);
}

/* Results */

static bool has_type(const json_t *schema, const char *type)
{
    return strcmp(json_get_string(schema, "type"), type) == 0 ||
           json_has_string(json_object_get(schema, "type"), type);
}

static void check_value(const struct field *field, const json_t *schema)
{
    static const char *const types[] = {
        [KIND_TEXT] = "string",     [KIND_BYTES] = "string",
        [KIND_ENUM] = "string",     [KIND_BOOL] = "boolean",
        [KIND_INTEGER] = "integer", [KIND_OPTIONAL_INTEGER] = "integer",
        [KIND_NUMBER] = "number",   [KIND_OPTIONAL_NUMBER] = "number",
        [KIND_TEXTS] = "array",     [KIND_LIST] = "array",
        [KIND_COUNTS] = "object",   [KIND_STRUCT] = "object",
        [KIND_POINTER] = "object",  [KIND_MAP] = "object",
    };

    if (types[field->kind] && !has_type(schema, types[field->kind]))
        fail_msg("\"%s\" must be of the type %s", field->name, types[field->kind]);
    if (has_type(schema, "null") != (field->absent == AS_NULL))
        fail_msg("the schema is wrong about whether \"%s\" can be null", field->name);
    /* A finding with the action `log` is for the record only. */
    for (const char *const *name = field->names; field->kind == KIND_ENUM && *name; name++)
        if (**name && strcmp(*name, "log") != 0 && !json_has_string(json_object_get(schema, "enum"), *name))
            fail_msg("\"%s\" lacks the value \"%s\"", field->name, *name);
}

/* It goes as deep as the tables do. */
static void check_table(json_t *document, const struct field *table, json_t *schema)
{
    json_t *properties = json_object_get(schema, "properties");

    for (const struct field *field = table; field->name; field++) {
        json_t *value = member(document, properties, field->name);

        if (!value)
            fail_msg("\"%s\" is not described", field->name);
        if (json_has_string(json_object_get(schema, "required"), field->name) == (field->absent == LEFT_OUT))
            fail_msg("the schema is wrong about whether \"%s\" is always there", field->name);
        check_value(field, value);
        if (field->kind == KIND_LIST || field->kind == KIND_MAP)
            value = member(document, value, field->kind == KIND_LIST ? "items" : "additionalProperties");
        if (field->members)
            check_table(document, field->members, value);
    }
    /* These three are added as the result is encoded. */
    JSON_FOR_EACH_MEMBER (name, value, properties)
        if (!fields_find(table, name) && !is_among(name, WORDS("type", "meta", "content")))
            fail_msg("no result has \"%s\"", name);
}

static void each_field_of_a_result_is_described_with_its_type(void **state)
{
    check_table(*state, result_fields, named_schema(*state, "Result"));
    check_table(*state, service_status_fields, named_schema(*state, "Service"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_has_each_route_and_no_other),
        cmocka_unit_test(each_operation_has_a_route_with_all_its_fields),
        cmocka_unit_test(each_field_of_a_result_is_described_with_its_type),
    };

    return cmocka_run_group_tests(tests, load, unload);
}
