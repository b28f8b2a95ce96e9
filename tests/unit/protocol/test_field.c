#include <string.h>

#include "protocol/executor_messages.h"
#include "protocol/request_decoder.h"
#include "protocol/status.h"
#include "tests/unit/unit.h"

#define BARE_RESULT                                                                                         \
    "\"type\":\"result\",\"id\":null,\"status\":\"ok\",\"exit_code\":null,\"stdout\":\"\",\"stderr\":\"\"," \
    "\"text\":null,\"error\":null,\"limit\":null,\"findings\":[],\"denials\":[],\"truncated\":{},"          \
    "\"usage\":{\"wall_ms\":0.0,\"cpu_ms\":0.0,\"peak_memory_kib\":0},"                                     \
    "\"sandbox\":{\"backend\":null,\"gate\":true,\"missing\":[]},\"files\":[],\"results\":[]"

/* Reads JSON in which ' stands for ". */
static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    struct error err;

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *value = json_parse(bytes_of(copy), &err);
    assert_non_null(value);
    return value;
}

/* Consumes `actual`. 1 and 1.0 differ. */
static void expect_json(json_t *actual, const char *text)
{
    AUTO_JSON json_t *expected = parse(text);
    AUTO_JSON json_t *owned = actual;

    if (!json_equal(owned, expected))
        fail_msg("got %s", json_dumps(owned, JSON_ENCODE_ANY));
}

static void a_new_result_has_every_fixed_field_and_meta_byte_for_byte(void **state)
{
    AUTO_RESULT struct result *result = result_new();
    AUTO_BUFFER struct buffer text = {0};

    (void)state;
    result_encode(&text, result, bytes_of("[1.10, 1e400]"));
    assert_string_equal(text.data, "{" BARE_RESULT ",\"meta\":[1.10, 1e400]}");
}

static void a_full_result_survives_reading_and_writing(void **state)
{
    const char *text =
        "{'type':'result','id':'a','status':'limit','exit_code':0,'stdout':'a\\u0000b','stderr':'','text':'',"
        "'error':{'name':'Limit','value':'v','traceback':''},'limit':'disk','findings':[{'rule':'r','action':"
        "'warn','line':1,'column':2,'message':'m','hint':'','file':'f.py'}],'denials':[{'kind':'network','"
        "name':"
        "'h','count':3,'message':'m'}],'truncated':{'stdout':9},'usage':{'wall_ms':2.0,'cpu_ms':0.5,"
        "'peak_memory_kib':7},'sandbox':{'backend':'native','gate':false,'missing':['uid']},'files':[{'name':"
        "'f',"
        "'size':0}],'results':[{'main':false,'data':{'any':[null]}}],'omitted_files':[],'entries':[{'name':'"
        "d',"
        "'type':'dir','size':0,'mode':448,'modified':1.0}],'egress':[],'retry_after':1.0,'session':{'id':'s',"
        "'state':'kept','idle_timeout':5.0,'lifetime':0.0},'end':true,'cursor':0}";
    AUTO_JSON json_t *object = parse(text);
    struct error err;
    AUTO_RESULT struct result *result = result_read(object, &err);

    (void)state;
    assert_int_equal(result->limit, LIMIT_DISK);
    assert_int_equal(result->stdout.length, 3);
    expect_json(result_write(result), text);
}

static void a_value_of_the_wrong_type_is_refused_by_name(void **state)
{
    const char *const cases[][2] = {
        {"[]", "must be an object"},
        {"{}", "status is missing"},
        {"{'status':'fine'}", "status: must be one of its known words"},
        {"{'status':'ok\\u0000'}", "status: must be one of its known words"},
        {"{'status':'ok','id':1}", "id: must be a string"},
        {"{'status':'ok','exit_code':1.5}", "exit_code: must be a whole number"},
        {"{'status':'ok','exit_code':1e300}", "exit_code: must be a whole number"},
        {"{'status':'ok','end':1}", "end: must be true or false"},
        {"{'status':'ok','usage':{'cpu_ms':'1'}}", "usage: cpu_ms: must be a number"},
        {"{'status':'ok','files':{}}", "files: must be a list"},
        {"{'status':'ok','files':[null]}", "files: must be an object"},
        {"{'status':'ok','sandbox':{'missing':[1]}}", "sandbox: missing: must be a list of strings"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON json_t *object = parse(cases[i][0]);
        struct error err;

        assert_null(result_read(object, &err));
        assert_string_equal(err.message, cases[i][1]);
    }
}

static void absent_text_is_empty_unless_its_row_allows_null(void **state)
{
    AUTO_JSON json_t *object = parse("{'status':'ok','stdout':null,'findings':[{}],'of_a_later_release':1}");
    struct error err;
    AUTO_RESULT struct result *result = result_read(object, &err);

    (void)state;
    assert_string_equal(result->stdout.data, "");
    assert_string_equal(result->findings.items[0].hint, "");
    assert_null(result->findings.items[0].file);
    assert_null(result->id);
    assert_null(result->entries.items);
}

static void maps_and_counts_survive_reading_and_writing(void **state)
{
    const char *text = "{'slots':2,'workers':0,'tenants':{'a':{'queued':1,'queued_bytes':2,'running':3,"
                       "'sessions':4,'cpu_seconds':0.0,'results':{'ok':5,'invalid':6}}}}";
    AUTO_JSON json_t *object = parse(text);
    AUTO_ARENA struct arena memory = {0};
    struct stats_message stats = {0};
    struct error err;

    (void)state;
    assert_int_equal(fields_read(stats_message.fields, object, &stats, &memory, &err), 0);
    assert_int_equal(MAP_FIND(stats.tenants, "a")->results[STATUS_INVALID], 6);
    assert_null(MAP_FIND(stats.tenants, "b"));
    expect_json(fields_write(stats_message.fields, &stats, json_object()), text);
}

static void each_hop_gets_only_the_fields_that_are_meant_for_it(void **state)
{
    AUTO_JSON json_t *sent =
        parse("{'code':'1','id':'a','timeout':5.0,'memory_mib':64,'env':{'KEY':'secret'},"
              "'stream':false,'tools':['f'],'packages':[],'stdin':'secret','session':'s'}");
    AUTO_FREE char *text = json_dumps(sent, 0);
    struct bytes frame = bytes_of(text);
    AUTO_REQUEST struct decoded_request decoded = {0};
    AUTO_ARENA struct arena memory = {0};
    struct request request = {0};
    struct error err;

    (void)state;
    assert_int_equal(
        request_decode(&frame, 1, SENDER_DEALER, &(struct request_limits){KIB, KIB}, &decoded, &err), 0);
    assert_int_equal(request_read(decoded.fields, TO_SCHEDULER, &request, &memory, &err), 0);
    assert_int_equal(request.memory_mib, 64);
    assert_string_equal(request.tools.items[0], "f");
    expect_json(request_pass_on(&request, TO_EXECUTOR, json_object()),
                "{'timeout':5.0,'env':{'KEY':'secret'},'stream':false,'tools':['f'],'packages':[]}");
    expect_json(request_pass_on(&request, TO_RUNNER, json_object()),
                "{'timeout':5.0,'env':{'KEY':'secret'},'tools':['f']}");
    expect_json(request_describe(&request),
                "{'timeout':5.0,'memory_mib':64,'env':['KEY'],'stream':false,'tools':['f'],'packages':[]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_result_has_every_fixed_field_and_meta_byte_for_byte),
        cmocka_unit_test(a_full_result_survives_reading_and_writing),
        cmocka_unit_test(a_value_of_the_wrong_type_is_refused_by_name),
        cmocka_unit_test(absent_text_is_empty_unless_its_row_allows_null),
        cmocka_unit_test(maps_and_counts_survive_reading_and_writing),
        cmocka_unit_test(each_hop_gets_only_the_fields_that_are_meant_for_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
