#include "analyzer/rules/pattern/comparison.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analyzer/python/names/arithmetic.h"

enum {
    BYTES_PER_STEP = 16,
    MAX_ESTIMATE_DEPTH = 16
};

enum value_kind {
    VALUE_UNKNOWN, /* whatever is worked out from it is unknown too, and that does not hold */
    VALUE_INTEGER, /* True and False too */
    VALUE_REAL,
    VALUE_TEXT,
    VALUE_CODE, /* not a constant: it has only its text, for str() and == */
};

struct value {
    enum value_kind kind;
    int64_t integer;
    double real; /* set for an integer too */
    struct bytes text;
};

/* One of the values that a metavariable may have. */
struct choice {
    const struct capture *capture;
    struct value value;
    const struct choice *next;
};

struct evaluation {
    const struct comparison *comparison;
    struct search *search;
    const struct capture *captures;
    enum strictness strictness;
    const struct choice *choices;
};

static const char *const functions[] = {"int", "str", "lower", "upper", "len", NULL};
static const struct value unknown = {VALUE_UNKNOWN, 0, 0, {0}};

static struct value integer_value(int64_t integer)
{
    return (struct value){.kind = VALUE_INTEGER, .integer = integer, .real = (double)integer};
}

static struct value real_value(double real)
{
    return isfinite(real) ? (struct value){.kind = VALUE_REAL, .real = real} : unknown;
}

static bool is_number(struct value value)
{
    return value.kind == VALUE_INTEGER || value.kind == VALUE_REAL;
}

static bool is_true(struct value value)
{
    return is_number(value) ? value.real != 0 : value.kind == VALUE_TEXT && value.text.length > 0;
}

static struct value read_number(struct bytes written, int base)
{
    AUTO_FREE char *text = xmemdup(written);
    char *end;

    errno = 0;
    int64_t integer = strtoll(text, &end, base);
    if (errno == 0 && end > text && !*end)
        return integer_value(integer);
    double real = strtod(text, &end);
    return base == DECIMAL && end > text && !*end ? real_value(real) : unknown;
}

static struct value value_of_constant(enum constant_kind kind, struct bytes text)
{
    if (kind == CONSTANT_NUMBER)
        return read_number(text, DECIMAL);
    if (kind == CONSTANT_SINGLETON && !string_is(text.data, "None"))
        return integer_value(string_is(text.data, "True"));
    return (struct value){.kind = kind == CONSTANT_TEXT ? VALUE_TEXT : VALUE_CODE, .text = text};
}

static bool is_regex_call(const struct node *call)
{
    const struct node *callee = call->child;

    return callee->kind == NODE_ATTRIBUTE && callee->last == callee->first + 2 &&
           string_is(callee->first->word, "re") && string_is(callee->last->word, "match");
}

static struct value evaluate(const struct evaluation *evaluation, const struct node *node);

static struct value calculate(const char *symbol, struct value left, struct value right)
{
    int64_t result;

    if (!is_number(left) || !is_number(right))
        return unknown;
    if (left.kind == VALUE_INTEGER && right.kind == VALUE_INTEGER) {
        /* Semgrep divides integers as C does. */
        if (string_is(symbol, "/"))
            return right.integer != 0 && left.integer != INT64_MIN
                       ? integer_value(left.integer / right.integer)
                       : unknown;
        if (arithmetic_apply(symbol, left.integer, right.integer, &result))
            return integer_value(result);
    }
    if (string_is(symbol, "+") || string_is(symbol, "-"))
        return real_value(left.real + (*symbol == '+' ? right.real : -right.real));
    if (string_is(symbol, "*") || string_is(symbol, "/"))
        return real_value(*symbol == '*' ? left.real * right.real : left.real / right.real);
    return string_is(symbol, "**") ? real_value(pow(left.real, right.real)) : unknown;
}

/* Arithmetic in the code that folding leaves open: with fractions, or past 64 bits. */
static struct value estimate(struct search *search, struct node *node, unsigned depth)
{
    struct constants values = search_constants(search, node);

    if (constants_are_known(values) && values.count == 1 && values.first->kind == CONSTANT_NUMBER)
        return read_number(values.first->text, DECIMAL);
    struct nodes origins = search_origins(search, node, MUST_MATCH);
    node = origins.count == 1 && depth < MAX_ESTIMATE_DEPTH ? origins.items[0] : NULL;
    if (!node || (node->kind != NODE_BINARY && !(node->kind == NODE_UNARY && token_is(node->first, "-"))))
        return unknown;

    struct value left = estimate(search, node->child, depth + 1);
    if (node->kind == NODE_UNARY || !is_number(left))
        return calculate("-", integer_value(0), left);
    const char *symbol = node->child->last[1].word;
    return calculate(symbol, string_is(symbol, "/") ? real_value(left.real) : left,
                     estimate(search, node->child->next, depth + 1));
}

static bool is_unknown_code(struct value value)
{
    return value.kind == VALUE_CODE && !bytes_equal(value.text, bytes_of("None"));
}

static struct value compare(const struct evaluation *evaluation, const char *symbol, struct value left,
                            struct value right)
{
    bool is_equality = string_is(symbol, "==") || string_is(symbol, "!=");
    int order;

    /* Code that is spelled otherwise may still have the same value. */
    if (evaluation->strictness == MUST_MATCH && (is_unknown_code(left) || is_unknown_code(right)) &&
        (left.kind != right.kind || !bytes_equal(left.text, right.text)))
        return unknown;
    if (left.kind == VALUE_INTEGER && right.kind == VALUE_INTEGER)
        order = (left.integer > right.integer) - (left.integer < right.integer);
    else if (is_number(left) && is_number(right))
        order = (left.real > right.real) - (left.real < right.real);
    else if (is_equality && left.kind == right.kind && left.kind != VALUE_UNKNOWN)
        order = !bytes_equal(left.text, right.text);
    else if (is_equality && left.kind != VALUE_UNKNOWN && right.kind != VALUE_UNKNOWN)
        order = 1;
    else
        return unknown;
    if (*symbol == '!')
        return integer_value(order != 0);
    return integer_value(strchr(symbol, order < 0 ? '<' : order > 0 ? '>' : '=') != NULL);
}

static struct value contains(const struct evaluation *evaluation, const struct node *container,
                             struct value item)
{
    container = pattern_unwrap(container);
    if (!node_is_sequence(container)) {
        struct value text = evaluate(evaluation, container);

        return text.kind == VALUE_TEXT && item.kind == VALUE_TEXT
                   ? integer_value(
                         memmem(text.text.data, text.text.length, item.text.data, item.text.length) != NULL)
                   : unknown;
    }
    struct value result = item.kind == VALUE_UNKNOWN ? unknown : integer_value(false);
    FOR_CHILDREN (element, container) {
        struct value is_equal = compare(evaluation, "==", item, evaluate(evaluation, element));

        if (is_true(is_equal))
            return is_equal;
        result = is_equal.kind == VALUE_UNKNOWN ? unknown : result;
    }
    return result;
}

static struct value evaluate_comparison(const struct evaluation *evaluation, const struct node *node)
{
    struct value result = integer_value(true);

    for (const struct node *left = node->child; left->next && is_true(result); left = left->next) {
        const struct token *symbol = left->last + 1;
        struct value value = evaluate(evaluation, left);

        if (token_is(symbol, "in") || token_is(symbol, "not")) {
            result = contains(evaluation, left->next, value);
            result = result.kind && token_is(symbol, "not") ? integer_value(!is_true(result)) : result;
        } else {
            result = compare(evaluation, symbol->word, value, evaluate(evaluation, left->next));
        }
    }
    return result;
}

static struct value change_case(struct search *search, struct value value, int (*change)(int))
{
    char *text = search_allocate(search, value.text.length + 1);

    for (size_t i = 0; i < value.text.length; i++)
        text[i] = (char)change((unsigned char)value.text.data[i]);
    return (struct value){.kind = VALUE_TEXT, .text = {text, value.text.length}};
}

static struct value evaluate_call(const struct evaluation *evaluation, const struct node *call)
{
    const struct node *first = call->child->next->child;
    const char *function = call->child->last->word;
    struct value value = evaluate(evaluation, first->next ? first->next : first);
    bool has_text = value.kind == VALUE_TEXT || value.kind == VALUE_CODE;

    if (string_is(function, "int"))
        return value.kind == VALUE_INTEGER ? value
               : value.kind == VALUE_REAL  ? real_value(trunc(value.real))
               : has_text                  ? read_number(value.text, DECIMAL)
                                           : unknown;
    if (string_is(function, "str") && value.text.data)
        return (struct value){.kind = VALUE_TEXT, .text = value.text};
    if (!has_text)
        return unknown;
    if (is_regex_call(call))
        return integer_value(regex_find(pattern_literal(evaluation->comparison->expression, call)->regex,
                                        evaluation->search->unit, value.text));
    if (string_is(function, "len"))
        return value.kind == VALUE_TEXT ? integer_value((int64_t)value.text.length) : unknown;
    return change_case(evaluation->search, value, string_is(function, "lower") ? tolower : toupper);
}

static struct value evaluate_metavariable(const struct evaluation *evaluation, const struct node *node)
{
    for (const struct choice *choice = evaluation->choices; choice; choice = choice->next) {
        if (string_is(choice->capture->name, node->first->word)) {
            unit_spend(evaluation->search->unit, choice->value.text.length / BYTES_PER_STEP);
            return choice->value;
        }
    }
    return unknown;
}

static bool is_undecided(struct value value)
{
    return value.kind == VALUE_UNKNOWN || is_unknown_code(value);
}

/* Either operand can decide it, even if the other is unknown. */
static struct value evaluate_boolean(const struct evaluation *evaluation, const struct node *node)
{
    bool is_or = token_is(node->child->last + 1, "or");
    struct value left = evaluate(evaluation, node->child);

    if (!is_undecided(left) && is_true(left) == is_or)
        return left;
    struct value right = evaluate(evaluation, node->child->next);
    return is_undecided(left) && is_true(right) != is_or ? unknown : right;
}

/* Recursion is bounded by the expression's size. */
static struct value evaluate(const struct evaluation *evaluation, const struct node *node)
{
    const struct literal *literal = pattern_literal(evaluation->comparison->expression, node);
    struct value value;

    if (!unit_spend(evaluation->search->unit, 1))
        return unknown;
    switch (node->kind) {
    case NODE_STRING:
    case NODE_STRINGS:
        return value_of_constant(CONSTANT_TEXT, literal->text);
    case NODE_NUMBER:
    case NODE_SINGLETON:
        return value_of_constant(node->kind == NODE_NUMBER ? CONSTANT_NUMBER : CONSTANT_SINGLETON,
                                 literal->text);
    case NODE_NAME:
        return evaluate_metavariable(evaluation, node);
    case NODE_PARENTHESES:
        return evaluate(evaluation, node->child);
    case NODE_UNARY:
        value = evaluate(evaluation, node->child);
        return calculate(token_is(node->first, "+") ? "+" : "-", integer_value(-token_is(node->first, "~")),
                         value);
    case NODE_NOT:
        value = evaluate(evaluation, node->child);
        return is_undecided(value) ? unknown : integer_value(!is_true(value));
    case NODE_BOOLEAN:
        return evaluate_boolean(evaluation, node);
    case NODE_BINARY:
        return calculate(node->child->last[1].word, evaluate(evaluation, node->child),
                         evaluate(evaluation, node->child->next));
    case NODE_COMPARISON:
        return evaluate_comparison(evaluation, node);
    case NODE_CALL:
        return evaluate_call(evaluation, node);
    default:
        return unknown;
    }
}

static bool holds_from(struct evaluation evaluation, const struct capture *capture);

static bool holds_with(struct evaluation evaluation, const struct capture *capture, struct value value)
{
    const struct comparison *comparison = evaluation.comparison;
    bool is_adjusted = !comparison->metavariable || string_is(comparison->metavariable, capture->name);
    struct bytes text = value.kind == VALUE_TEXT || value.kind == VALUE_CODE ? value.text : capture->text;

    if (is_adjusted && value.kind != VALUE_CODE && (comparison->base || comparison->strip)) {
        struct value number = read_number(text, comparison->base ? comparison->base : DECIMAL);

        value = is_number(number) ? number : value;
    }
    value.text = text;

    struct choice choice = {capture, value, evaluation.choices};
    evaluation.choices = &choice;
    return holds_from(evaluation, capture->next);
}

/* Tries each combination of the values of the metavariables that the expression names. */
static bool holds_from(struct evaluation evaluation, const struct capture *capture)
{
    const struct pattern *expression = evaluation.comparison->expression;
    bool needs_all = evaluation.strictness == MUST_MATCH;

    while (capture && !interner_find(&expression->unit.strings, bytes_of(capture->name)))
        capture = capture->next;
    if (!capture)
        return is_true(evaluate(&evaluation, expression->root));

    struct constants values = capture->first && capture->first == capture->last
                                  ? search_constants(evaluation.search, capture->first)
                                  : (struct constants){0};
    for (const struct constant *value = values.first; value && !evaluation.search->unit->fault;
         value = value->next)
        if ((value->kind != CONSTANT_TEXT || constant_is_whole_text(value)) &&
            holds_with(evaluation, capture, value_of_constant(value->kind, value->text)) != needs_all)
            return !needs_all;
    if (constants_are_known(values))
        return needs_all;
    struct value number = values.is_open ? estimate(evaluation.search, capture->first, 0) : unknown;
    if (is_number(number))
        return holds_with(evaluation, capture, number);
    return holds_with(
        evaluation, capture,
        (struct value){.kind = capture->first ? VALUE_CODE : VALUE_TEXT, .text = capture->text});
}

bool comparison_holds(const struct comparison *comparison, struct search *search,
                      const struct capture *captures, enum strictness strictness)
{
    return holds_from((struct evaluation){comparison, search, captures, strictness, NULL}, captures);
}

static int check_call(struct pattern *expression, const struct node *call, struct error *err)
{
    const struct node *first = call->child->next->kind == NODE_ARGUMENTS ? call->child->next->child : NULL;
    struct literal *own = &expression->literals[call - expression->unit.nodes];

    if (call->child->kind == NODE_NAME && string_in(call->first->word, functions) && first && !first->next)
        return 0;
    if (!is_regex_call(call) || !first || !first->next || first->next->next || first->kind != NODE_STRING ||
        !pattern_literal(expression, first)->text.data)
        return error_set(err, "a comparison can call only int(x), str(x), lower(x), upper(x), len(x) and "
                              "re.match(\"regex\", x)");
    own->regex = regex_new(pattern_literal(expression, first)->text, REGEX_ANCHORED, err);
    return own->regex ? 0 : -1;
}

static bool can_evaluate(const struct pattern *expression, const struct node *node)
{
    switch (node->kind) {
    case NODE_NAME:
    case NODE_ATTRIBUTE:
        return is_metavariable(node) || node->parent->kind == NODE_CALL ||
               node->parent->kind == NODE_ATTRIBUTE;
    case NODE_STRING:
    case NODE_STRINGS:
        return pattern_literal(expression, node)->kind != LITERAL_FORMATTED;
    case NODE_COMPARISON:
        FOR_CHILDREN (operand, node)
            if (token_is(operand->last + 1, "is"))
                return false;
        return true;
    default:
        return (node->kind >= NODE_CALL && node->kind <= NODE_LIST) || node->kind == NODE_BINARY ||
               node->kind == NODE_UNARY || node->kind == NODE_NOT || node->kind == NODE_BOOLEAN ||
               node->kind == NODE_ARGUMENTS;
    }
}

static int check(struct pattern *expression, struct error *err)
{
    const struct unit *unit = &expression->unit;

    for (const struct node *node = expression->root; node < unit->nodes + unit->node_count; node++) {
        struct span span = node_span(node);

        if (!can_evaluate(expression, node))
            return error_set(err, "a comparison cannot evaluate %.*s", (int)(span.end - span.start),
                             unit->source.text.data + span.start);
        if (node->kind == NODE_CALL && check_call(expression, node, err) < 0)
            return -1;
    }
    return 0;
}

struct pattern *comparison_parse(struct parser *parser, struct bytes text, struct error *err)
{
    struct pattern *expression = pattern_new(parser, text, err);

    if (expression && check(expression, err) < 0) {
        pattern_delete(expression);
        return NULL;
    }
    return expression;
}
