/* The top layer of the lexer: logical lines and indentation. */
#include "analyzer/python/syntax/scanner.h"

enum {
    TAB_SIZE = 8
};

static const char *const block_keywords[] = {"if",   "elif",  "else",  "for",    "while",
                                             "def",  "class", "try",   "except", "finally",
                                             "with", "async", "match", "case",   NULL};

static struct indent measure_indent(struct scanner *scanner)
{
    struct indent indent = {0};

    for (;; scanner->at++) {
        char byte = scanner->text[scanner->at];

        if (byte == '\f') {
            indent = (struct indent){0};
        } else if (byte == ' ' || byte == '\t') {
            indent.column += byte == ' ' ? 1 : TAB_SIZE - indent.column % TAB_SIZE;
            indent.characters++;
        } else {
            return indent;
        }
    }
}

static int apply_indent(struct scanner *scanner, struct indent indent)
{
    struct unit *unit = scanner->unit;
    const struct indent *top = &scanner->indents[scanner->indent_count];
    const char *mixed = "inconsistent use of tabs and spaces in indentation";

    if (indent.column > top->column) {
        if (indent.characters <= top->characters)
            return unit_syntax_error(unit, scanner->at, "%s", mixed);
        if (!scanner->expects_block)
            return unit_syntax_error(unit, scanner->at, "unexpected indent");
        if (scanner->indent_count + 1 == MAX_INDENTS)
            return unit_syntax_error(unit, scanner->at, "too many levels of indentation");
        indent.holds_cases = scanner->expects_cases;
        scanner->indents[++scanner->indent_count] = indent;
        return 0;
    }
    if (scanner->expects_block)
        return unit_syntax_error(unit, scanner->at, "expected an indented block");
    for (; indent.column < top->column; top--)
        scanner->indent_count--;
    if (indent.column != top->column)
        return unit_syntax_error(unit, scanner->at, "unindent does not match any outer indentation level");
    return indent.characters == top->characters ? 0 : unit_syntax_error(unit, scanner->at, "%s", mixed);
}

static bool has_blank(const char *text, size_t length)
{
    return memchr(text, ' ', length) || memchr(text, '\t', length);
}

/* Moves to the first token of the next logical line, or to the end of the text. */
static int start_line(struct scanner *scanner)
{
    const struct source *source = &scanner->unit->source;

    for (;; scanner->at++) {
        struct indent indent = measure_indent(scanner);
        size_t start = scanner->at;

        if (scanner_skip_space(scanner) < 0)
            return -1;
        if (scanner->text[scanner->at] == '\n')
            continue;
        if (!scanner->text[scanner->at])
            return 0;
        /* After a backslash in column 0, newer Pythons take the indent from the next line, and older ones do
         * not. */
        if (indent.column == 0 && has_blank(scanner->text + start, scanner->at - start))
            return unit_syntax_error(
                scanner->unit, start,
                "versions of Python disagree about this line's indent; remove the backslash");
        if (source->margin > 0 &&
            source_is_outdented(source, source_locate(source, &scanner->cursor, start).line))
            return unit_syntax_error(scanner->unit, start,
                                     "this line is indented less than the first statement; indent all "
                                     "top-level lines alike");
        return apply_indent(scanner, indent);
    }
}

static void promote(struct token *token, const char *keyword)
{
    if (token->kind != TOKEN_NAME || !string_is(token->word, keyword) ||
        token->end - token->start != strlen(keyword))
        return;
    token->kind = TOKEN_KEYWORD;
    if (token_is(token + 1, "*"))
        token[1].flags |= TOKEN_UNPACKS;
}

/* tree-sitter guesses at soft keywords, and takes `type(x).y = 1` for an alias. Here they follow from the
 * line. */
static void find_soft_keywords(struct scanner *scanner, struct token *first, const struct token *newline)
{
    if (scanner->indents[scanner->indent_count].holds_cases)
        promote(first, "case");
    else if (scanner->expects_block)
        promote(first, "match");
    for (struct token *token = first; token + 2 < newline; token++)
        if (token[1].kind == TOKEN_NAME && token->kind == TOKEN_NAME)
            promote(token, "type");
}

static int end_line(struct scanner *scanner)
{
    struct unit *unit = scanner->unit;

    if (scanner->bracket_count > 0) {
        size_t opener = scanner->brackets[scanner->bracket_count - 1];

        return unit_syntax_error(unit, opener, "'%c' was never closed", scanner->text[opener]);
    }
    scanner->expects_block = token_is(scanner_last_token(scanner), ":");
    if (scanner_emit(scanner, TOKEN_NEWLINE, scanner->at, "", 0) < 0)
        return -1;

    struct token *first = &unit->tokens[scanner->line_first];
    const struct token *newline = scanner_last_token(scanner);
    find_soft_keywords(scanner, first, newline);
    scanner->expects_cases = token_is(first, "match");
    scanner->line_first = unit->token_count;

    bool is_header = first->kind == TOKEN_KEYWORD && string_in(first->word, block_keywords);
    if (scanner->expects_block && !is_header)
        return unit_syntax_error(unit, newline[-1].start, "invalid syntax at \":\"");
    for (const struct token *token = first; is_header && (token->brackets || !token_is(token, ":")); token++)
        if (token == newline)
            return unit_syntax_error(unit, newline[-1].end, "expected ':'");
    return 0;
}

static int read_lines(struct scanner *scanner)
{
    for (;;) {
        if (start_line(scanner) < 0)
            return -1;
        if (!scanner->text[scanner->at])
            break;
        while (scanner->text[scanner->at] && scanner->text[scanner->at] != '\n')
            if (scanner_read_token(scanner) < 0 || scanner_skip_space(scanner) < 0)
                return -1;
        if (end_line(scanner) < 0)
            return -1;
    }
    return scanner->expects_block ? unit_syntax_error(scanner->unit, scanner_last_token(scanner)->start,
                                                      "expected an indented block")
                                  : 0;
}

int lexer_run(struct unit *unit)
{
    struct scanner scanner = {.unit = unit, .text = buffer_bytes(&unit->source.text).data};
    int result = read_lines(&scanner);

    scanner_emit(&scanner, TOKEN_END, scanner.at, "", 0);
    return result;
}
