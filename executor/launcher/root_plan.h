/* What a sandbox's root holds, as a list. Making the list touches no namespace; root.h carries it out. */
#pragma once

#include "config/settings.h"
#include "executor/guest/jail/spec.h"
#include "executor/sandbox/job_limits.h"

enum root_entry_kind {
    ROOT_FOLDER,
    ROOT_LINK, /* `content` is the target */
    ROOT_FILE, /* `content` is the file; all may read it, and execute the runner's */
    ROOT_BIND, /* the host's file or folder at `content`, by no link, else of the same path; read-only */
    ROOT_BIND_IMAGE,    /* the same, but `content` may be a file */
    ROOT_BIND_DEVICE,   /* as above, and usable as a device */
    ROOT_BIND_WRITABLE, /* only when a test switches the root off */
};

struct root_entry {
    enum root_entry_kind kind;
    char *path; /* absolute; folders above it are implied */
    struct buffer content;
    bool is_nested; /* beneath SANDBOX_IMAGE_DIR */
};

struct root_plan {
    struct root_entry *entries;
    size_t count;
    bool writable;
    bool has_network;
    struct scratch_spec scratch;
};

/* With `whole_host`, the host's own folders take the place of the chosen and made-up ones. */
int root_plan_make(struct root_plan *plan, const struct profile *profile, const struct survey *survey,
                   bool whole_host, struct error *err);
/* Adds the certificates for a `network` section, and a folder of packages. Either may be absent. */
int root_plan_extend(struct root_plan *plan, const struct network_settings *network, const char *packages,
                     struct error *err);
/* Moves all that the plan holds to SANDBOX_IMAGE_DIR, inside the root of `outer`. Empties that. */
void root_plan_nest(struct root_plan *plan, struct root_plan *outer);
/* The first claim on a path wins. Returns the entry's content to fill in, or NULL. */
struct buffer *root_plan_add(struct root_plan *plan, enum root_entry_kind kind, const char *path,
                             const char *content);
/* For the other back ends: a host path, with the links that lead to it; the runner alone. */
void root_plan_expose(struct root_plan *plan, const char *path);
int root_plan_add_runner(struct root_plan *plan, struct error *err);
void root_plan_release(struct root_plan *plan);
