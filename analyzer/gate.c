#include "analyzer/gate.h"

#include <sodium.h>
#include <stdlib.h>

#include "analyzer/syntax/lexer.h"
#include "analyzer/syntax/survey.h"

struct gate {
    unsigned char key[POOL_KEY_SIZE];
};

struct gate *gate_new(const json_t *rule_set, struct error *err)
{
    if (rule_set || sodium_init() < 0) {
        error_format(err, 0, "this build has no rule engine");
        return NULL;
    }
    struct gate *gate = xcalloc(1, sizeof(*gate));
    randombytes_buf(gate->key, sizeof(gate->key));
    return gate;
}

void gate_delete(struct gate *gate)
{
    free(gate);
}

void gate_release(struct gate **gate)
{
    gate_delete(*gate);
}

json_t *gate_check(struct gate *gate, const struct gate_request *request, struct buffer *runnable)
{
    AUTO_POOL struct pool pool = {0};
    struct allowance allowance = {0};
    json_t *imports = json_array();

    memcpy(pool.key, gate->key, sizeof(pool.key));
    for (size_t i = 0; i <= request->file_count; i++) {
        struct unit unit = {.pool = &pool, .allowance = &allowance};

        if ((i ? source_read_file(&unit, request->files[i - 1].text)
               : source_read_block(&unit, request->code)) == 0)
            lexer_run(&unit);
        survey_imports(&unit, imports);
        if (i == 0 && runnable)
            buffer_append(runnable, unit.source.text.data, unit.source.text.length);
        unit_release(&unit);
    }
    return json_pack("{sb sn s[] sn so sn sn}", "allowed", true, "error", "findings", "rules_digest",
                     "imports", imports, "names", "context");
}
