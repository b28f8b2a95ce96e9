/*
 * After `import os as tools`, nothing in `m.tools.system` tells what it is. So where code can get at such a
 * global out of the resolver's sight, what the global holds is reported as escaping.
 */
#pragma once

#include "analyzer/python/names/references.h"

/*
 * Reports that for each uploaded module that escapes, and for the block's globals once an upload uses
 * __main__. Call it after tampering_find, if that is called.
 */
void module_escapes_report(struct resolver *resolver);
