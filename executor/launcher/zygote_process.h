/*
 * The launcher's side of one zygote. It alone tells the zygote how to confine sandboxes and when to make one,
 * and gives it the files that join a cgroup, by which the executor could move any process of the host.
 */
#pragma once

#include "executor/launcher/template.h"

struct zygote_process;

/* Of enum layer: those that the profile disables, and Landlock if the kernel lacks it. */
uint32_t zygote_missing_layers(const struct profile *profile);

/* Confines it as `facts` say, and completes those. */
struct zygote_process *zygote_process_start(struct event_base *loop, const struct chosen_profile *chosen,
                                            const struct launcher_request *request,
                                            struct template_facts *facts, struct fd_list *fds,
                                            struct error *err);
/* It reports the outcome to the executor. As template_start_sandbox. */
int zygote_process_spawn(struct zygote_process *zygote, const struct cgroup *cgroup, int *network_fd,
                         struct launcher_reply *reply, struct fd_list *fds, struct error *err);
/* As pid 1 of its namespace it takes every sandbox with it, and this waits for that. Accepts NULL. */
void zygote_process_stop(struct zygote_process *zygote);
