/* A copy of a virtual machine's image that differs in one way: its first process is observer.c. */
#pragma once

#include "replay/vm/contract.h"

#include "common/error.h"

/* Makes up the key. */
int observed_image_write(const char *image, const char *copy, unsigned char key[OBSERVER_KEY_SIZE],
                         struct error *err);
