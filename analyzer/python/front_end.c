#include "analyzer/python/front_end.h"

#include <stdlib.h>

#include "analyzer/python/syntax/parser.h"
#include "analyzer/python/syntax/source.h"

void python_read(struct unit *unit, struct bytes text)
{
    if ((unit->file ? source_read_file(unit, text) : source_read_block(unit, text)) == 0)
        lexer_run(unit);
}

void python_release(struct unit *unit)
{
    parser_forget(unit);
    free(unit->tokens);
    buffer_release(&unit->source.text);
    buffer_release(&unit->source.outdent);
}

static void add_once(struct unit *unit, json_t *array, const char *interned)
{
    void **seen = pair_map_slot(&unit->pairs, array, interned);

    if (!*seen)
        json_array_append_new(array, json_string_nocheck(interned));
    *seen = array;
}

void python_list_names(struct unit *unit, json_t *names)
{
    for (size_t i = 0; i < unit->token_count; i++)
        if (unit->tokens[i].kind == TOKEN_NAME)
            add_once(unit, names, unit->tokens[i].word);
}

static const struct token *skip_dotted(const struct token *token)
{
    while (token->kind == TOKEN_NAME && token_is(token + 1, "."))
        token += 2;
    return token + (token->kind == TOKEN_NAME);
}

static void add_module(struct unit *unit, json_t *imports, const struct token *first, const struct token *end)
{
    AUTO_BUFFER struct buffer name = {0};

    for (; first < end; first++)
        buffer_append_string(&name, first->word);
    if (name.length > 0)
        add_once(unit, imports, interner_add(&unit->strings, buffer_bytes(&name)));
}

void python_list_imports(struct unit *unit, json_t *imports)
{
    for (const struct token *token = unit->tokens; token && token->kind != TOKEN_END; token++) {
        if (token->kind != TOKEN_KEYWORD)
            continue;
        if (token_is(token, "from")) {
            const struct token *module = token + 1;

            while (token_is(module, ".") || token_is(module, "..."))
                module++;
            const struct token *end = skip_dotted(module);
            if (token_is(end, "import") && module == token + 1)
                add_module(unit, imports, module, end);
            token = token_is(end, "import") ? end : token;
            continue;
        }
        for (bool more = token_is(token, "import"); more;) {
            const struct token *end = skip_dotted(token + 1);

            add_module(unit, imports, token + 1, end);
            end += token_is(end, "as") && end[1].kind == TOKEN_NAME ? 2 : 0;
            more = token_is(end, ",");
            token = more ? end : end - 1;
        }
    }
}
