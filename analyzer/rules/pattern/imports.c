#include "analyzer/rules/pattern/imports.h"

#include "analyzer/rules/pattern/lists.h"

/* One of the things that a statement imports. */
struct import {
    struct node *module; /* what follows `from`, or NULL */
    struct node *name;   /* dotted; NULL for a * */
    struct node *alias;
    struct node *start; /* the module, or else the name */
};

static struct node *first_item(const struct node *statement)
{
    return statement->kind == NODE_IMPORT_FROM ? statement->child->next : statement->child;
}

static struct import import_of(const struct node *item)
{
    struct import import = {.module = item->parent->kind == NODE_IMPORT_FROM ? item->parent->child : NULL};

    if (item->kind == NODE_RENAMED) {
        import.name = item->child;
        import.alias = item->child->next;
    } else if (item->kind != NODE_WILDCARD) {
        import.name = (struct node *)item;
    }
    import.start = import.module                ? import.module
                   : item->kind == NODE_RENAMED ? item->child
                                                : (struct node *)item;
    return import;
}

static struct node *first_part(struct import import)
{
    const struct node *dotted = import.start;

    dotted = dotted->kind == NODE_RELATIVE ? dotted->child : dotted;
    return dotted ? dotted->child : import.name ? import.name->child : NULL;
}

static struct node *next_part(struct import import, const struct node *part)
{
    return part->next ? part->next : import.name && part->parent != import.name ? import.name->child : NULL;
}

static size_t count_leading_dots(struct import import)
{
    size_t count = 0;

    if (import.module && import.module->kind == NODE_RELATIVE)
        for (const struct token *token = import.module->first; token->word[0] == '.'; token++)
            count += strlen(token->word);
    return count;
}

/* The code's path may go on, unless the pattern has a * or an alias. */
static const struct way *match_path(struct attempt *attempt, struct import pattern, struct import code,
                                    const struct way *given)
{
    struct node *part = first_part(code);

    if (count_leading_dots(pattern) != count_leading_dots(code))
        return NULL;
    for (const struct node *wanted = first_part(pattern); wanted && given;
         wanted = next_part(pattern, wanted)) {
        if (!part)
            return NULL;
        given = match_word(attempt, wanted, part, given);
        part = next_part(code, part);
    }
    return part && (pattern.alias || !pattern.name) ? NULL : given;
}

static const struct way *match_imported(struct attempt *attempt, const struct node *pattern_item,
                                        struct node *item, const struct way *given)
{
    struct import pattern = import_of(pattern_item);
    struct import code = import_of(item);
    const struct node *whole = pattern.start;

    if ((!pattern.name && code.name) || (pattern.alias && !code.alias))
        return NULL;
    if (pattern.alias)
        given = match_word(attempt, pattern.alias, code.alias, given);
    /* A lone metavariable takes the module's whole name. */
    if (!is_metavariable(whole) && !is_ellipsis(whole))
        return match_path(attempt, pattern, code, given);
    if (pattern.module && (!code.module || (pattern.name && !code.name)))
        return NULL;
    given = match_word(attempt, whole, code.start, given);
    return pattern.module && pattern.name ? match_word(attempt, pattern.name->child, code.name->child, given)
                                          : given;
}

const struct way *match_import(struct attempt *attempt, const struct node *pattern, struct node *code,
                               const struct way *given)
{
    struct list_match list = {.match = match_imported,
                              .in_order = list_patterns(attempt, first_item(pattern), NULL),
                              .items = list_items(attempt, first_item(code), NULL),
                              .allows_more = true};

    if (list.in_order.count == 1)
        list.anywhere = list.in_order;
    else
        list_free_order(attempt, &list);
    return list_match(attempt, &list, given);
}

bool import_is_remembered(struct attempt *attempt, const struct node *pattern)
{
    struct import import = import_of(first_item(pattern));
    AUTO_BUFFER struct buffer path = {0};

    for (const struct node *part = first_part(import); part; part = next_part(import, part))
        buffer_printf(&path, "%s%s", path.length > 0 ? "." : "", part->first->word);
    for (const struct variable *variable = attempt->search->order.scopes->variables;
         variable && attempt_step(attempt); variable = variable->next) {
        JSON_FOR_EACH_MEMBER (name, certainty, json_object_get(variable->remembered, "names"))
            if (glob_matches_package(buffer_bytes(&path).data, name) ||
                glob_matches_package(name, buffer_bytes(&path).data))
                return true;
    }
    return false;
}
