#include "analyzer/python/syntax/kinds.h"

#include <stdlib.h>

/* A type that is not here is NODE_OTHER: its names are still read, and its operands count as used. */
static const struct {
    const char *type;
    enum node_kind kind;
} types[] = {
    {"list_splat", NODE_DROPPED},
    {"list_splat_pattern", NODE_DROPPED},
    {"parenthesized_list_splat", NODE_DROPPED},
    {"string_start", NODE_DROPPED},
    {"string_content", NODE_DROPPED},
    {"string_end", NODE_DROPPED},
    {"type_conversion", NODE_DROPPED},
    {"import_prefix", NODE_DROPPED},
    {"as_pattern_target", NODE_DROPPED},
    {"with_clause", NODE_DROPPED},
    {"print_statement", NODE_MISREAD},
    {"exec_statement", NODE_MISREAD},
    {"member_type", NODE_MISREAD},
    {"identifier", NODE_NAME},
    {"attribute", NODE_ATTRIBUTE},
    {"subscript", NODE_SUBSCRIPT},
    {"call", NODE_CALL},
    {"string", NODE_STRING},
    {"concatenated_string", NODE_STRINGS},
    {"integer", NODE_NUMBER},
    {"float", NODE_NUMBER},
    {"true", NODE_SINGLETON},
    {"false", NODE_SINGLETON},
    {"none", NODE_SINGLETON},
    {"parenthesized_expression", NODE_PARENTHESES},
    {"tuple", NODE_TUPLE},
    {"tuple_pattern", NODE_TUPLE},
    {"expression_list", NODE_TUPLE},
    {"pattern_list", NODE_TUPLE},
    {"list", NODE_LIST},
    {"list_pattern", NODE_LIST},
    {"set", NODE_SET},
    {"dictionary", NODE_DICTIONARY},
    {"list_comprehension", NODE_COMPREHENSION},
    {"set_comprehension", NODE_COMPREHENSION},
    {"dictionary_comprehension", NODE_COMPREHENSION},
    {"generator_expression", NODE_COMPREHENSION},
    {"binary_operator", NODE_BINARY},
    {"unary_operator", NODE_UNARY},
    {"await", NODE_AWAIT},
    {"comparison_operator", NODE_COMPARISON},
    {"not_operator", NODE_NOT},
    {"boolean_operator", NODE_BOOLEAN},
    {"conditional_expression", NODE_CONDITIONAL},
    {"lambda", NODE_LAMBDA},
    {"named_expression", NODE_WALRUS},
    {"yield", NODE_YIELD},
    {"as_pattern", NODE_AS},
    {"interpolation", NODE_FIELD},
    {"format_expression", NODE_FIELD},
    {"format_specifier", NODE_FORMAT},
    {"slice", NODE_SLICE},
    {"pair", NODE_PAIR},
    {"dictionary_splat", NODE_DOUBLE_STAR},
    {"dictionary_splat_pattern", NODE_DOUBLE_STAR},
    {"argument_list", NODE_ARGUMENTS},
    {"keyword_argument", NODE_KEYWORD},
    {"for_in_clause", NODE_FOR_CLAUSE},
    {"if_clause", NODE_IF_CLAUSE},
    {"parameters", NODE_PARAMETERS},
    {"lambda_parameters", NODE_PARAMETERS},
    {"typed_parameter", NODE_PARAMETER},
    {"default_parameter", NODE_PARAMETER},
    {"typed_default_parameter", NODE_PARAMETER},
    {"keyword_separator", NODE_SEPARATOR},
    {"positional_separator", NODE_SEPARATOR},
    {"type", NODE_ANNOTATION},
    {"constrained_type", NODE_BOUND},
    {"type_parameter", NODE_TYPE_PARAMETERS},
    {"dotted_name", NODE_DOTTED},
    {"aliased_import", NODE_RENAMED},
    {"relative_import", NODE_RELATIVE},
    {"wildcard_import", NODE_WILDCARD},
    {"with_item", NODE_WITH_ITEM},
    {"case_pattern", NODE_PATTERN},
    {"class_pattern", NODE_CLASS_PATTERN},
    {"keyword_pattern", NODE_KEYWORD_PATTERN},
    {"splat_pattern", NODE_STAR_PATTERN},
    {"assignment", NODE_ASSIGNMENT},
    {"augmented_assignment", NODE_AUGMENTED},
    {"block", NODE_BLOCK},
    {"module", NODE_MODULE},
    {"pass_statement", NODE_STATEMENT},
    {"with_statement", NODE_STATEMENT},
    {"finally_clause", NODE_STATEMENT},
    {"decorated_definition", NODE_STATEMENT},
    {"expression_statement", NODE_EXPRESSION_STATEMENT},
    {"import_statement", NODE_IMPORT},
    {"import_from_statement", NODE_IMPORT_FROM},
    {"global_statement", NODE_DECLARATION},
    {"nonlocal_statement", NODE_DECLARATION},
    {"delete_statement", NODE_DELETE},
    {"return_statement", NODE_RETURN},
    {"raise_statement", NODE_RAISE},
    {"assert_statement", NODE_ASSERT},
    {"break_statement", NODE_JUMP},
    {"continue_statement", NODE_JUMP},
    {"type_alias_statement", NODE_TYPE_ALIAS},
    {"if_statement", NODE_IF},
    {"elif_clause", NODE_IF},
    {"while_statement", NODE_WHILE},
    {"for_statement", NODE_FOR},
    {"try_statement", NODE_TRY},
    {"except_clause", NODE_EXCEPT},
    {"else_clause", NODE_ELSE},
    {"match_statement", NODE_MATCH},
    {"case_clause", NODE_CASE},
    {"decorator", NODE_DECORATOR},
    {"function_definition", NODE_FUNCTION},
    {"class_definition", NODE_CLASS},
};

uint8_t *kinds_new(const TSLanguage *language, struct error *err)
{
    uint8_t *kinds = xcalloc(ts_language_symbol_count(language), sizeof(*kinds));

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        TSSymbol symbol =
            ts_language_symbol_for_name(language, types[i].type, (uint32_t)strlen(types[i].type), true);

        if (symbol == 0) {
            error_format(err, 0, "this tree-sitter Python grammar has no node type %s", types[i].type);
            free(kinds);
            return NULL;
        }
        kinds[symbol] = (uint8_t)types[i].kind;
    }
    return kinds;
}
