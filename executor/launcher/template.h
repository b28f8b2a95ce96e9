/* Templates, which make the sandboxes of one profile with a zygote or a runtime, and those sandboxes. */
#pragma once

#include "executor/launcher/reaper.h"
#include "executor/launcher/requests.h"
#include "protocol/users.h"

/* What all templates share. It outlives them. */
struct launcher_host {
    struct event_base *loop;
    struct cgroup_tree *cgroups;
    bool has_sandbox_users;
    struct reaper reaper;
};

/* A profile of `serve`'s settings, or its installer. */
struct chosen_profile {
    const struct profile *profile;
    const struct survey *survey;
    const char *state;
    const char *packages; /* the path of a template's tree, or NULL; template_start finds it */
};

struct launched_template;
struct launched_sandbox;

/* In each call, `fds` gets the descriptors that requests.h lists; also some after a failure. */
struct launched_template *template_start(struct launcher_host *host, const struct chosen_profile *chosen,
                                         const struct launcher_request *request, struct template_facts *facts,
                                         struct fd_list *fds, struct error *err);
/* Ends its zygote, and so that zygote's sandboxes. A runtime's live on. Each still has to be discarded. */
void template_stop(struct launched_template *template);
int template_check(const struct launched_template *template, struct error *err);

/* Takes the cgroup of `reused`, which may be NULL, and the namespace `network_fd`, where that is safe. */
struct launched_sandbox *template_start_sandbox(struct launched_template *template, enum start_mode mode,
                                                struct launched_sandbox *reused, int *network_fd,
                                                struct launcher_reply *reply, struct fd_list *fds,
                                                struct error *err);
int template_limit_memory(struct launched_sandbox *sandbox, uint64_t memory_bytes, struct error *err);
int template_limit_processes(struct launched_sandbox *sandbox, struct error *err);
const struct cgroup *template_cgroup(const struct launched_sandbox *sandbox);
/* Ends a runtime's process, and removes the cgroup. */
void template_discard_sandbox(struct launched_sandbox *sandbox);
