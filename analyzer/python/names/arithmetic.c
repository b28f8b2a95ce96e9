#include "analyzer/python/names/arithmetic.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BITS = 63
};

static bool power(int64_t base, int64_t exponent, int64_t *result)
{
    *result = 1;
    for (int64_t i = 0; i < exponent && i < BITS; i++)
        if (__builtin_mul_overflow(*result, base, result))
            return false;
    return exponent >= 0 && exponent <= BITS;
}

/* Python rounds the quotient down, and C towards zero. */
static bool divide(int64_t left, int64_t right, bool wants_remainder, int64_t *result)
{
    if (right == 0 || left == INT64_MIN)
        return false;
    bool was_rounded_up = left % right != 0 && (left < 0) != (right < 0);
    *result = wants_remainder ? left % right + (was_rounded_up ? right : 0) : left / right - was_rounded_up;
    return true;
}

bool arithmetic_apply(const char *symbol, int64_t left, int64_t right, int64_t *result)
{
    bool is_doubled = symbol[0] && symbol[1] == symbol[0];
    int64_t factor;

    switch (*symbol) {
    case '+':
        return !__builtin_add_overflow(left, right, result);
    case '-':
        return !__builtin_sub_overflow(left, right, result);
    case '*':
        return is_doubled ? power(left, right, result) : !__builtin_mul_overflow(left, right, result);
    case '/':
        return is_doubled && divide(left, right, false, result);
    case '%':
        return divide(left, right, true, result);
    case '<':
        return power(2, right, &factor) && !__builtin_mul_overflow(left, factor, result);
    case '>':
        return power(2, right, &factor) && divide(left, factor, false, result);
    case '&':
    case '|':
    case '^':
        *result = *symbol == '&' ? left & right : *symbol == '|' ? left | right : left ^ right;
        return true;
    default:
        return false;
    }
}

bool arithmetic_read(const struct constant *constant, int64_t *value)
{
    char *end;

    if (constant->kind != CONSTANT_NUMBER)
        return false;
    errno = 0;
    *value = strtoll(constant->text.data, &end, DECIMAL);
    return errno == 0 && !*end;
}

struct constants arithmetic_fold(struct folding *folding, const char *symbol, struct constants left,
                                 struct constants right)
{
    struct constants set = {.is_open = left.is_open || right.is_open};

    for (const struct constant *first = left.first; first; first = first->next) {
        for (const struct constant *second = right.first; second; second = second->next) {
            char text[sizeof("-9223372036854775808")];
            int64_t a;
            int64_t b;
            int64_t result;

            if (constants_are_spent(folding))
                return (struct constants){set.first, set.count, true};
            if (!arithmetic_read(first, &a) || !arithmetic_read(second, &b) ||
                !arithmetic_apply(symbol, a, b, &result)) {
                set.is_open = true;
                continue;
            }
            snprintf(text, sizeof(text), "%" PRId64, result);
            constants_add(folding, &set, CONSTANT_NUMBER, bytes_of(text));
        }
    }
    return set;
}
