#include "analyzer/python/syntax/hints.h"

#include "analyzer/globs.h"
#include "analyzer/python/syntax/source.h"

static const char no_install[] =
    "Only Python runs here, and code cannot install packages. Remove the line, and "
    "import what is already installed.";
static const char no_shell[] = "Only Python runs here, not shell commands. Use a Python library, such as "
                               "pathlib or shutil.";
static const char no_magic[] =
    "Only plain Python runs here, not IPython %magic commands. Remove the line; plots "
    "are returned without one.";
static const char no_markdown[] = "Send only the code: one fenced block or none, with no text around it.";
static const char no_prompt[] =
    "Remove the >>> and ... prompts and the output lines, and send only the code.";
static const char no_python2[] =
    "This looks like Python 2. Write Python 3, where print is a function: print(x).";
static const char no_other[] = "This looks like another language. Only Python runs here: write it in Python.";

/* Globs for the line that failed, without its indent. The first that matches counts. */
static const struct {
    const char *glob;
    const char *hint;
} hints[] = {
    {"!*pip* install*", no_install},
    {"%*pip* install*", no_install},
    {"pip* install *", no_install},
    {"*conda install *", no_install},
    {"!*", no_shell},
    {"%%bash*", no_shell},
    {"%%sh*", no_shell},
    {"$ *", no_shell},
    {"echo *", no_shell},
    {"cd *", no_shell},
    {"cat *", no_shell},
    {"ls *", no_shell},
    {"sudo *", no_shell},
    {"apt* install *", no_shell},
    {"curl *", no_shell},
    {"wget *", no_shell},
    {"git *", no_shell},
    {"mkdir *", no_shell},
    {"rm *", no_shell},
    {"python* *.py*", no_shell},
    {"*; do", no_shell},
    {"*; then", no_shell},
    {"%*", no_magic},
    {"`*", no_markdown},
    {">>>*", no_prompt},
    {"In [*]:*", no_prompt},
    {"print \"*", no_python2},
    {"print '*", no_python2},
    {"exec \"*", no_python2},
    {"exec '*", no_python2},
    {"const *", no_other},
    {"let *", no_other},
    {"var *", no_other},
    {"function *", no_other},
    {"func *", no_other},
    {"fn *", no_other},
    {"package *", no_other},
    {"public *", no_other},
    {"using *", no_other},
    {"int main*", no_other},
    {"//*", no_other},
    {"SELECT *", no_other},
    {"select *", no_other},
    {"CREATE *", no_other},
    {"<*>*", no_other},
    {"*) {", no_other},
    {"*) => *", no_other},
};

const char *hints_for_syntax_error(const struct unit *unit)
{
    struct bytes text = buffer_bytes(&unit->source.text);
    struct bytes first_line = source_line_at(&unit->source, 0);
    struct bytes line = source_line_at(&unit->source, unit->fault_offset);

    if (starts_with(first_line, "#!") && !glob_matches("*python*", first_line))
        return glob_matches("*sh*", first_line) ? no_shell : no_other;
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (glob_matches(hints[i].glob, line))
            return hints[i].hint;
    return strstr(text.data, "\n```") ? no_markdown : "Correct the code and send it again.";
}
