/* Combining rule files through `extends`, `overrides` and `waivers`. rule_set.h describes the result. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/* With `reads_test_files`, the tests include those of annotated_tests.h. */
json_t *loader_read(const char *path_or_pack, bool reads_test_files, struct error *err);
/* For the text of one file, which can extend only shipped packs. All the work is done in this process. */
json_t *loader_parse(const char *name, struct bytes text, struct error *err);
