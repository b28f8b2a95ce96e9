#include "analyzer/check/ipython.h"

#include <ctype.h>

#include "analyzer/check/line_index.h"
#include "analyzer/compare.h"
#include "common/text.h"
#include "protocol/field.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
/* IPython evaluates {...} in a magic's arguments, so those of a harmless one may hold only these and words.
 */
#define PLAIN_PUNCTUATION BLANKS ".,-/~:"

enum {
    TRIPLE = 3
};

/* These run no code of the cell's and start no program. */
static const char *const harmless_magics[] = {"matplotlib", "autoreload", "cd",      "pwd",   "who",
                                              "whos",       "who_ls",     "lsmagic", "xmode", "precision",
                                              "pprint",     "reset",      NULL};
/* These run the Python that follows them, in the line or the cell. */
static const char *const timing_magics[] = {"time", "timeit", "prun", NULL};
static const char *const importing_magics[] = {"load_ext", "reload_ext", NULL};
static const char *const prose_magics[] = {"markdown", "latex", "html", "svg", NULL};
/* These start a program, as !command does. */
static const char *const process_magics[] = {
    "bash",  "sh",         "script", "sx",      "sc",      "system", "pip",   "uv",   "conda",
    "mamba", "micromamba", "python", "python2", "python3", "pypy",   "perl",  "ruby", "cmd",
    "ls",    "cat",        "cp",     "mv",      "rm",      "rmdir",  "mkdir", "ll",   "lf",
    "lk",    "lx",         "ldir",   "less",    "more",    "man",    NULL};
/* Besides those above, these have an effect that the gate cannot see. */
static const char *const other_magics[] = {"run",     "load",  "loadpy",   "edit",        "ed",     "debug",
                                           "rerun",   "macro", "alias",    "alias_magic", "config", "env",
                                           "set_env", "save",  "pastebin", "clear",       "pylab",  NULL};
/*
 * In a cell of one line a magic works without its %, and `rm -rf /data` is also valid Python. These are taken
 * for magics even if a variable may hide them.
 */
static const char *const bare_magics[] = {"ls",  "cat", "cp", "mv",     "rm",  "rmdir", "mkdir",
                                          "run", "sx",  "sc", "system", "pip", "conda", NULL};

struct translator {
    struct bytes text;
    const json_t *context;
    size_t copied; /* all before this is in the translation */
    struct translation *out;
};

/* Reading */

static char byte_at(struct bytes text, size_t at)
{
    return (char)(at < text.length ? text.data[at] : '\0');
}

static bool is_one_of(char byte, const char *bytes)
{
    return byte && strchr(bytes, byte);
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

static struct bytes slice(struct bytes text, size_t start, size_t end)
{
    return (struct bytes){text.data + start, end - start};
}

static bool has_at(struct bytes text, size_t at, const char *prefix)
{
    return starts_with(slice(text, at, text.length), prefix);
}

static bool holds(struct bytes text, const char *part)
{
    return memmem(text.data, text.length, part, strlen(part));
}

static size_t skip(struct bytes text, size_t at, const char *bytes)
{
    while (is_one_of(byte_at(text, at), bytes))
        at++;
    return at;
}

static size_t skip_words_and(struct bytes text, size_t at, const char *bytes)
{
    while (is_word_byte(byte_at(text, at)) || is_one_of(byte_at(text, at), bytes))
        at++;
    return at;
}

static size_t skip_backslash(struct bytes text, size_t at)
{
    if (is_one_of(byte_at(text, at + 1), "\r\n"))
        return line_next(text, at);
    return at + 1 < text.length ? at + 2 : text.length;
}

/* From its opening quote. One that is never closed ends with its line, or if it is triple, with the text. */
static size_t skip_string(struct bytes text, size_t at)
{
    char quotes[TRIPLE + 1] = {text.data[at], text.data[at], text.data[at]};
    bool is_triple = has_at(text, at, quotes);

    quotes[is_triple ? TRIPLE : 1] = '\0';
    for (at += strlen(quotes); at < text.length && (is_triple || !is_one_of(text.data[at], "\r\n"));) {
        if (text.data[at] == *quotes && has_at(text, at, quotes))
            return at + strlen(quotes);
        at = text.data[at] == '\\' ? skip_backslash(text, at) : at + 1;
    }
    return at;
}

/* Returns the end of the logical line, or the start of the command in `name = !command`. */
static size_t skip_python(struct bytes text, size_t at)
{
    size_t brackets = 0;
    bool has_assigned = false;

    while (at < text.length && (brackets > 0 || !is_one_of(text.data[at], "\r\n"))) {
        char byte = text.data[at];

        if (byte == '"' || byte == '\'') {
            at = skip_string(text, at);
        } else if (byte == '#') {
            at = line_end(text, at);
        } else if (byte == '\\') {
            at = skip_backslash(text, at);
        } else if (byte == '=' && brackets == 0 && !has_assigned) {
            has_assigned = true;
            at = skip(text, at + 1, BLANKS);
            if (is_one_of(byte_at(text, at), "!%"))
                break;
        } else {
            brackets += is_one_of(byte, "([{");
            brackets -= brackets > 0 && is_one_of(byte, ")]}");
            at++;
        }
    }
    return at;
}

/* A command goes on while its lines end with a backslash. */
static size_t command_end(struct bytes text, size_t at)
{
    size_t end = line_end(text, at);

    while (end < text.length && text.data[end - 1] == '\\')
        end = line_end(text, line_next(text, end));
    return end;
}

const char *ipython_find_odd_line_end(struct bytes text)
{
    for (size_t at = 0; at < text.length; at++)
        if (is_one_of(text.data[at], "\v\f\x1c\x1d\x1e") || has_at(text, at, "\xc2\x85") ||
            has_at(text, at, "\xe2\x80\xa8") || has_at(text, at, "\xe2\x80\xa9"))
            return text.data + at;
    return NULL;
}

/*
 * Whether Python and IPython are sure to agree on where this code ends. IPython cuts a magic off at the end
 * of its line, even inside a string, and it also ends a line at a form feed or a Unicode separator.
 */
static bool stays_on_its_line(struct bytes code)
{
    for (size_t i = 0; i < code.length; i++)
        if (iscntrl((unsigned char)code.data[i]) && code.data[i] != '\t')
            return false;
    return !holds(code, "\"\"\"") && !holds(code, "'''") && !ipython_find_odd_line_end(code);
}

/*
 * Whether IPython may put the value of $name or {expression} in these arguments, even within a string. It
 * leaves {'key': ...} as it is, and {'a', 'b'} stays a list of words.
 */
static bool may_expand(struct bytes text, size_t at)
{
    for (; at < text.length && text.data[at] != '$'; at++) {
        size_t end = at;

        if (text.data[at] != '{')
            continue;
        do {
            size_t quote = skip(text, end + 1, " ");

            if (end > at && has_at(text, quote, "}"))
                break;
            end = skip_words_and(text, quote + 1, ".");
            if (!is_one_of(byte_at(text, quote), "'\"") || byte_at(text, end++) != text.data[quote])
                return true;
        } while (has_at(text, end, ","));
        /* {'eval'} becomes the bare word. */
        if (!has_at(text, end, ":") && !(holds(slice(text, at, end + has_at(text, end, ",")), ",") &&
                                         is_one_of(byte_at(text, end), ",}")))
            return true;
    }
    return at < text.length;
}

/* Past options such as `-n 10 -r3 -q`. It stops at one that it does not know. */
static size_t skip_timing_options(struct bytes text, size_t at)
{
    while (byte_at(text, at) == '-') {
        size_t end = at + strlen("-n");

        if (is_one_of(byte_at(text, at + 1), "nrpl"))
            end = skip(text, skip(text, end, BLANKS), DIGITS);
        else if (!is_one_of(byte_at(text, at + 1), "tcqo"))
            break;
        if (end < text.length && !is_one_of(text.data[end], BLANKS))
            break;
        at = skip(text, end, BLANKS);
    }
    return at;
}

/* A magic's line, with its % or %% left out. */
struct magic {
    struct bytes name;
    size_t arguments;
    size_t end;
    bool is_plain; /* its arguments are only words */
    size_t code;   /* where the Python in its arguments starts; 0 if it is not known to take any */
};

static bool is_among(struct bytes name, const char *const *names)
{
    return names_find(names, name) >= 0;
}

/* Such as `rm -rf /data`, as the last line of the text. */
static bool looks_like_command(struct bytes text, size_t start)
{
    size_t name_end = skip_words_and(text, start, "");
    size_t argument = skip(text, name_end, BLANKS);
    size_t end = line_end(text, start);

    if (!is_among(slice(text, start, name_end), bare_magics) || argument == name_end ||
        skip(text, end, BLANKS "\r\n") < text.length)
        return false;
    /* Not `cat = 1`, `cat += 1` or `run - 1`. */
    return argument + 1 < end && !is_one_of(text.data[argument], "=,#") &&
           !is_one_of(text.data[argument + 1], " =");
}

static struct magic read_magic(struct bytes text, size_t start, size_t end)
{
    size_t name_end = start;

    text.length = end;
    while (name_end < end && text.data[name_end] != ' ')
        name_end++;

    struct magic magic = {slice(text, start, name_end), skip(text, name_end, BLANKS), .end = end};
    size_t code = magic.arguments;
    magic.is_plain = skip_words_and(text, code, PLAIN_PUNCTUATION) == end &&
                     !holds(slice(text, code, end), "module:"); /* a back end to import */
    if (is_among(magic.name, timing_magics))
        code = skip_timing_options(text, code);
    else if (!is_among(magic.name, WORDS("config")) || !has_at(text, code, "InlineBackend.") ||
             may_expand(text, code))
        return magic;
    if (!is_one_of(byte_at(text, code), "-%!") && stays_on_its_line(slice(text, code, end)) &&
        skip_python(text, code) == end && !looks_like_command(text, code))
        magic.code = code;
    return magic;
}

/* `name?` or `?name`, which shows its help. */
static bool is_help(struct bytes text, size_t start, size_t end)
{
    size_t name = skip(text, start, "?");
    size_t name_end = skip_words_and(text, skip(text, name, "%"), ".*");
    size_t marks_end = skip(text, name_end, "?");

    return (name > start || marks_end > name_end) && skip(text, marks_end, BLANKS) == end;
}

/* IPython takes a cell of one line for a magic if its first word names one and no variable: even `sx(id)`. */
static bool is_bare_magic(const struct translator *translator, size_t start)
{
    struct bytes text = translator->text;
    size_t name_end = skip_words_and(text, start, ".");
    struct bytes name = slice(text, start, name_end);
    char next = byte_at(text, skip(text, name_end, BLANKS));

    if (json_object_getn(json_object_get(translator->context, "globals"), name.data, name.length) ||
        json_object_get(translator->context, "stars"))
        return looks_like_command(text, start);
    return (is_among(name, process_magics) || is_among(name, other_magics) || is_among(name, timing_magics) ||
            is_among(name, importing_magics)) &&
           isascii((unsigned char)byte_at(text, name_end)) && !is_one_of(next, "=,?") &&
           skip(text, line_end(text, start), BLANKS "\r\n") == text.length;
}

/* Past a prompt that IPython drops, where the line would also be Python with it: `In [1]: x`, `... %sx (id)`.
 */
static size_t skip_prompt(struct bytes text, size_t at)
{
    size_t digits = at + strlen("In [");

    if (has_at(text, at, "In [") && has_at(text, skip(text, digits, DIGITS), "]: "))
        return skip(text, skip(text, digits, DIGITS) + strlen("]:"), BLANKS);
    if (has_at(text, at, "...") && has_at(text, skip(text, at + TRIPLE, BLANKS), "%"))
        return skip(text, at + TRIPLE, BLANKS);
    return at;
}

/* Writing */

static void replace(struct translator *translator, size_t start, size_t end, struct bytes python)
{
    excerpt_copy(&translator->out->python, translator->text, translator->copied, start);
    excerpt_add(&translator->out->python, python, start, end);
    translator->copied = end;
}

static void append_literal(struct buffer *out, struct bytes text)
{
    buffer_append_string(out, "\"");
    for (const char *at = text.data; at < text.data + text.length; at++) {
        if (iscntrl((unsigned char)*at) || is_one_of(*at, "\"\\"))
            buffer_printf(out, "\\x%02x", (unsigned)*at);
        else
            buffer_append(out, at, 1);
    }
    buffer_append_string(out, "\"");
}

static void replace_with_call(struct translator *translator, size_t start, size_t end, const char *method,
                              const struct bytes *arguments, size_t count)
{
    AUTO_BUFFER struct buffer call = {0};
    struct span span = {(uint32_t)start, (uint32_t)end};

    buffer_printf(&call, IPYTHON_FUNCTION "().%s(", method);
    for (size_t i = 0; i < count; i++) {
        buffer_append_string(&call, i > 0 ? ", " : "");
        append_literal(&call, arguments[i]);
    }
    buffer_append_string(&call, ")");
    replace(translator, start, end, buffer_bytes(&call));
    buffer_append(&translator->out->commands, &span, sizeof(span));
}

/* Each of these takes the start of what it translates, and returns the offset at which to read on. */

static size_t translate_shell(struct translator *translator, size_t start, bool is_assigned)
{
    struct bytes text = translator->text;
    size_t end = command_end(text, start);
    bool is_double = has_at(text, start, "!!");
    struct bytes command = slice(text, start + (is_double ? 2 : 1), end);

    replace_with_call(translator, start, end, is_assigned || is_double ? "getoutput" : "system", &command, 1);
    return end;
}

static size_t translate_line_magic(struct translator *translator, size_t start, bool is_assigned)
{
    struct bytes text = translator->text;
    size_t end = command_end(text, start);
    struct magic magic = read_magic(text, start + has_at(text, start, "%"), end);

    if (magic.name.length == 0 || !is_word_byte(*magic.name.data))
        return end;
    if (magic.code == end || (magic.is_plain && is_among(magic.name, harmless_magics))) {
        replace(translator, start, end, bytes_of(is_assigned ? "None" : "pass"));
    } else if (magic.code) {
        replace(translator, start, magic.code, bytes_of(""));
        return skip_python(text, magic.code);
    } else if (magic.is_plain && is_among(magic.name, importing_magics)) {
        replace(translator, start, magic.arguments, bytes_of("import "));
    } else if (is_among(magic.name, process_magics)) {
        struct bytes command = slice(text, start + has_at(text, start, "%"), end);

        replace_with_call(translator, start, end, "system", &command, 1);
    } else {
        struct bytes arguments[] = {magic.name, slice(text, magic.arguments, end)};

        replace_with_call(translator, start, end, "run_line_magic", arguments, COUNT_OF(arguments));
    }
    return end;
}

static size_t translate_cell_magic(struct translator *translator, size_t start)
{
    struct bytes text = translator->text;
    struct magic magic = read_magic(text, start + strlen("%%"), line_end(text, start));

    if (magic.code || (magic.is_plain && is_among(magic.name, WORDS("capture")))) {
        size_t code = magic.code ? magic.code : magic.end;

        replace(translator, start, code, bytes_of(""));
        return code;
    }
    if (magic.is_plain && is_among(magic.name, prose_magics)) {
        replace(translator, start, text.length, bytes_of(""));
    } else if (is_among(magic.name, process_magics)) {
        struct bytes command = slice(text, start + strlen("%%"), text.length);

        replace_with_call(translator, start, magic.end, "system", &command, 1);
    } else {
        struct bytes arguments[] = {magic.name, slice(text, magic.arguments, magic.end),
                                    slice(text, line_next(text, magic.end), text.length)};

        replace_with_call(translator, start, magic.end, "run_cell_magic", arguments, COUNT_OF(arguments));
    }
    translator->copied = text.length;
    return text.length;
}

static size_t translate_statement(struct translator *translator, size_t start)
{
    struct bytes text = translator->text;
    size_t end = line_end(text, start);

    if (is_help(text, start, end)) {
        replace(translator, start, end, bytes_of("pass"));
        return end;
    }

    size_t command = is_one_of(text.data[start], "!%") ? start : skip_python(text, start);
    if (has_at(text, command, "!"))
        return translate_shell(translator, command, command > start);
    return has_at(text, command, "%") ? translate_line_magic(translator, command, command > start) : command;
}

/* Returns the start of the next statement. */
static size_t drop_prompt(struct translator *translator, size_t at)
{
    size_t start = skip(translator->text, at, BLANKS "\r\n");
    size_t end = skip_prompt(translator->text, start);

    if (end > start)
        replace(translator, start, end, bytes_of(""));
    return end;
}

static void translate_magics(struct translator *translator, size_t at, bool has_bare_magics)
{
    struct bytes text = translator->text;

    at = drop_prompt(translator, at);
    while (has_at(text, at, "%%") && !is_help(text, at, line_end(text, at)))
        at = drop_prompt(translator, translate_cell_magic(translator, at));
    if (has_bare_magics && is_bare_magic(translator, at))
        at = translate_line_magic(translator, at, false);
    while ((at = drop_prompt(translator, at)) < text.length)
        at = translate_statement(translator, at);
}

static void translate_prompts(struct translator *translator, size_t at)
{
    struct bytes text = translator->text;

    for (bool in_statement = false; at < text.length; at = line_next(text, at)) {
        size_t prompt = skip(text, at, BLANKS);

        in_statement = has_at(text, prompt, ">>>") || (in_statement && has_at(text, prompt, "..."));
        if (in_statement)
            replace(translator, at, prompt + TRIPLE + has_at(text, prompt + TRIPLE, " "), bytes_of(""));
        else
            replace(translator, at, line_end(text, at), bytes_of(""));
    }
}

static bool has_prompt(struct bytes text, size_t at)
{
    while (at < text.length && !has_at(text, skip(text, at, BLANKS), ">>>"))
        at = line_next(text, at);
    return at < text.length;
}

void ipython_translate(struct bytes block, enum dialect dialect, const json_t *context,
                       struct translation *out)
{
    struct translator translator = {block, context, .out = out};
    size_t start = block.length - text_skip_mark(block).length;

    /* A block that is too large has been cut short, and must stay too large. */
    if (block.length > UNIT_MAX_BYTES)
        dialect = DIALECT_PYTHON;
    /* Without any prompt there is no output either. */
    if (dialect == DIALECT_PROMPTS && has_prompt(block, start))
        translate_prompts(&translator, start);
    else if (dialect != DIALECT_PYTHON)
        translate_magics(&translator, start, dialect == DIALECT_CELL);
    excerpt_copy(&out->python, block, translator.copied, block.length);
}

void translation_release(struct translation *translation)
{
    excerpt_release(&translation->python);
    buffer_release(&translation->commands);
}
