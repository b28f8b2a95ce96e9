/*
 * Semgrep's tests: Python or shell files beside a rule file, where a comment such as `# ruleid: no-sleep`
 * says what is expected on the next line. A test is one rule's run over one such file:
 *
 *     {"rule", "is_shell", "place", "code", "rules": [definitions], "lines": {LINE: true, or false where
 * either will do}}
 */
#pragma once

#include "analyzer/gate.h"

struct annotated_tests {
    const json_t *own;   /* by id, a list of the definitions that the rule file has; each is tested */
    const json_t *known; /* the same for the whole set; each is tested where a comment names it */
    json_t *tests;       /* these two are appended to */
    json_t *warnings;
};

int annotated_tests_read(const char *rule_file, struct annotated_tests *found, struct error *err);
/* A message, or NULL if the findings are on the lines that the test expects. */
json_t *annotated_test_judge(const json_t *test, struct findings findings);
