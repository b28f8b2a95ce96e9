/*
 * Work on a case's text that needs files, such as an interpreter's, and so cannot go to a confined child. It
 * gets a test namespace with no canaries, as the analyzer's user and with no capability.
 */
#pragma once

#include "replay/namespace/test_namespace.h"

/*
 * Writes its answer to stdout, one JSON object a line, and may exec a program to do so. The last line is
 * {"end": true}, which is written for it if it returns 0. Its stdin is empty, and its environment is fixed.
 */
typedef int namespace_work(const void *context, struct error *err);

/*
 * Returns the list of the objects before the end, which are untrusted, or NULL. err->number is then EPIPE if
 * the work broke off and gave no reason. Other lines, such as a traceback, are shown on stderr.
 */
json_t *namespace_call(const struct test_namespace_plan *plan, namespace_work *work, const void *context,
                       struct error *err);
