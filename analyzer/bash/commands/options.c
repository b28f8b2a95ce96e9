#include "analyzer/bash/commands/options.h"

#define LONG_NAME_OFFSET strlen("u=")

/* A name may be cut short, unless it is another's in full. */
static const char *find_long(const struct option_syntax *syntax, struct bytes name)
{
    const char *found = NULL;

    for (const char *const *entry = syntax->long_options; entry && *entry; entry++) {
        const char *known = *entry + LONG_NAME_OFFSET;

        if (strncmp(known, name.data, name.length) == 0 && (!found || !known[name.length]))
            found = *entry;
    }
    return found;
}

/* Moves past the present word. The value is its rest from `offset` on, or with `takes_next` the next word. */
static void take_value(struct option_reader *reader, struct shell_option *option, size_t offset,
                       bool takes_next)
{
    const struct shell_value *word = &reader->rest.items[0];

    reader->is_uncertain =
        reader->is_uncertain ||
        !shell_value_starts_surely(word, offset + (takes_next || word->text.data[offset - 1] != '='));
    reader->rest = shell_values_after(reader->rest, 1);
    reader->offset = 0;
    if (!takes_next) {
        option->has_value = true;
        option->value = shell_value_slice(reader->walker, word, span_between(offset, word->text.length));
    } else if (reader->rest.count > 0) {
        option->has_value = true;
        option->value = reader->rest.items[0];
        reader->is_uncertain = reader->is_uncertain || option->value.may_split;
        reader->rest = shell_values_after(reader->rest, 1);
    }
}

static void skip_word(struct option_reader *reader)
{
    reader->is_uncertain = reader->is_uncertain || reader->rest.items[0].is_uncertain;
    reader->rest = shell_values_after(reader->rest, 1);
    reader->offset = 0;
}

static void read_long(struct option_reader *reader, struct shell_option *option, const char *text)
{
    size_t end = strcspn(text, "=");
    const char *entry = find_long(reader->syntax, (struct bytes){text + strlen("--"), end - strlen("--")});

    option->letter = (char)(entry ? entry[0] : '-');
    if (text[end])
        take_value(reader, option, end + 1, false);
    else if (entry && entry[1] == '=')
        take_value(reader, option, end, true);
    else
        skip_word(reader);
}

bool shell_next_option(struct option_reader *reader, struct shell_option *option)
{
    if (reader->rest.count == 0 || reader->has_ended || !shell_spend(reader->walker->work, 1))
        return false;

    const struct option_syntax *syntax = reader->syntax;
    const char *text = shell_value_text(&reader->rest.items[0]);
    *option = (struct shell_option){.is_plus = text[0] == '+' && syntax->takes_plus};
    if ((text[0] != '-' && !option->is_plus) || !text[1]) {
        reader->is_uncertain =
            reader->is_uncertain ||
            (reader->rest.items[0].is_uncertain && reader->rest.items[0].certain_length <= (text[0] == '-'));
        return false;
    }
    if (string_is(text, "--")) {
        skip_word(reader);
        reader->has_ended = true;
        return false;
    }
    if (text[0] == '-' && text[1] == '-') {
        read_long(reader, option, text);
        return true;
    }
    option->letter = text[++reader->offset];

    bool is_last = !text[reader->offset + 1];
    if (letters_have(syntax->valued, option->letter) ||
        (!is_last && letters_have(syntax->attached, option->letter)))
        take_value(reader, option, reader->offset + 1, is_last);
    else if (is_last)
        skip_word(reader);
    return true;
}
