/* What the virtual machines of a profile need of the host: an image that their monitor can boot, and KVM. */
#pragma once

#include "config/settings.h"

/* Fills in `kvm_group`. It looks at /dev/kvm, and never opens it. */
int vm_survey(const struct profile *profile, struct survey *survey, struct error *err);
