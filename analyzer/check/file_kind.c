#include "analyzer/check/file_kind.h"

#include <string.h>

#include "analyzer/unit.h"
#include "protocol/field.h"

/* Most of a notebook is its outputs, and JSON lines are checked one at a time. */
#define JSON_MAX_BYTES (256 * MIB)
/* cmark's tree can be a hundred times the size of its text. */
#define MARKDOWN_MAX_BYTES (8 * MIB)
/* Room for UTF-16. What does not fit is still too large for the gate, which says so. */
#define SCRIPT_MAX_BYTES (2 * UNIT_MAX_BYTES + KIB)

static const char *const *const extensions[FILE_UNMARKED] = {
    [FILE_SCRIPT] = WORDS("py"),
    [FILE_SHELL_SCRIPT] = WORDS("sh", "bash"),
    [FILE_NOTEBOOK] = WORDS("ipynb"),
    [FILE_MARKDOWN] = WORDS("md", "markdown", "mdx", "qmd", "rmd"),
    [FILE_JSON_LINES] = WORDS("jsonl", "ndjson"),
    [FILE_DATA] = WORDS("csv", "tsv", "psv", "json", "json5", "jsonc", "geojson", "sarif", "yaml", "yml",
                        "toml", "ini", "xml", "html", "htm", "svg", "parquet", "arrow", "feather", "avro",
                        "orc", "xls", "xlsx", "ods", "doc", "docx", "pdf", "db", "sqlite", "sqlite3", "pkl",
                        "pickle", "joblib", "npy", "npz", "h5", "hdf5", "safetensors", "png", "jpg", "jpeg",
                        "gif", "webp", "zip", "tar", "tgz", "gz", "bz2", "xz", "zst", "whl"),
};

enum file_kind file_kind_of(const char *path)
{
    const char *dot = strrchr(path, '.');

    for (enum file_kind kind = 0; dot && kind < FILE_UNMARKED; kind++)
        if (names_contain_any_case(extensions[kind], bytes_of(dot + 1)))
            return kind;
    return FILE_UNMARKED;
}

size_t file_kind_max_bytes(enum file_kind kind)
{
    if (kind == FILE_MARKDOWN)
        return MARKDOWN_MAX_BYTES;
    return kind == FILE_NOTEBOOK || kind == FILE_JSON_LINES ? JSON_MAX_BYTES : SCRIPT_MAX_BYTES;
}
