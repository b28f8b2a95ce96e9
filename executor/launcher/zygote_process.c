#include "executor/launcher/zygote_process.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/confinement/landlock.h"
#include "config/schema.h"

struct queued_spawn {
    STAILQ_ENTRY(queued_spawn) next;
    struct spawn_request request;
    struct fd_list fds; /* by enum spawn_fd */
};

struct zygote_process {
    struct event_base *loop;
    struct subprocess child;
    bool has_own_users;
    bool lends_network;
    uint64_t last_serial;
    struct fd_list socket;  /* just one, which is never read */
    struct watch *writable; /* only while a request has to wait */
    STAILQ_HEAD(, queued_spawn) queue;
};

uint32_t zygote_missing_layers(const struct profile *profile)
{
    uint32_t missing = landlock_version() == 0 ? LAYER_LANDLOCK : 0;

    for (size_t i = 0; layer_names[i]; i++)
        if (texts_contain(profile->disable, layer_names[i]))
            missing |= 1U << i;
    return missing;
}

/* Any failure but a full socket means that the zygote is dead, which the executor sees for itself. */
static void send_queued(void *context)
{
    struct zygote_process *zygote = context;

    watch_free(zygote->writable);
    zygote->writable = NULL;
    for (struct queued_spawn *first; (first = STAILQ_FIRST(&zygote->queue));) {
        struct iovec piece = {&first->request, sizeof(first->request)};

        if (zygote->socket.count > 0 && io_send(zygote->socket.fds[0], &piece, 1, &first->fds) < 0) {
            if (errno == EAGAIN) {
                zygote->writable =
                    watch_new(zygote->loop, zygote->socket.fds[0], EV_WRITE, send_queued, zygote);
                return;
            }
            fd_list_close(&zygote->socket); /* which ends it, should it be alive */
        }
        STAILQ_REMOVE_HEAD(&zygote->queue, next);
        fd_list_close(&first->fds);
        free(first);
    }
}

void zygote_process_stop(struct zygote_process *zygote)
{
    if (!zygote)
        return;
    subprocess_wait(&zygote->child, 0);
    send_queued(zygote);
    fd_list_close(&zygote->socket);
    free(zygote);
}

static int open_descriptors(const struct zygote_process *zygote, const struct cgroup *cgroup,
                            struct fd_list *near, struct fd_list *far, struct error *err)
{
    static const enum connection kinds[SPAWN_FD_FIRST_CGROUP] = {CONNECT_PACKETS, CONNECT_STREAM,
                                                                 CONNECT_OUTPUT, CONNECT_OUTPUT};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (subprocess_connect(kinds[i], near, far, err) < 0)
            return -1;
    if (cgroup_open_join_files(cgroup, far, err) < 0)
        return -1;
    /* The job may have to open them again itself; jail.c says why. */
    for (size_t i = SPAWN_FD_FIRST_CGROUP; zygote->has_own_users && i < far->count; i++)
        if (fchown(far->fds[i], FIRST_SANDBOX_UID, (gid_t)-1) < 0)
            return error_system(err, "give a cgroup's file to the zygote");
    return 0;
}

int zygote_process_spawn(struct zygote_process *zygote, const struct cgroup *cgroup, int *network_fd,
                         struct launcher_reply *reply, struct fd_list *fds, struct error *err)
{
    struct queued_spawn *spawn = xcalloc(1, sizeof(*spawn));

    if (open_descriptors(zygote, cgroup, fds, &spawn->fds, err) < 0) {
        fd_list_close(&spawn->fds);
        free(spawn);
        return -1;
    }
    reply->serial = spawn->request.serial = ++zygote->last_serial;
    /* Chance is enough: two jobs with one uid share only per-user quotas, such as pipe memory. */
    reply->uid = spawn->request.uid =
        zygote->has_own_users ? 1 + randombytes_uniform(SANDBOX_UID_COUNT - 1) : 0;
    /* The kernel lets the job enter it only if it is a network namespace that this zygote owns. */
    spawn->request.borrows_network = zygote->lends_network && *network_fd >= 0;
    if (spawn->request.borrows_network)
        spawn->fds.fds[spawn->fds.count++] = fd_take(network_fd);
    STAILQ_INSERT_TAIL(&zygote->queue, spawn, next);
    send_queued(zygote);
    return 0;
}

/* Nothing is preloaded beside packages, which may hold another version. */
static json_t *make_command(const struct profile *profile, const struct launcher_request *request,
                            const struct survey *survey)
{
    json_t *command = subprocess_words(
        profile->root ? WORDS(survey->python, SANDBOX_RUNNER_DIR "/image_zygote.py", survey->image_python)
                      : WORDS(survey->python, SANDBOX_RUNNER_DIR "/zygote.py"));

    if (request->packages.time_us != 0)
        return command;
    FOR_EACH (name, profile->preload)
        json_array_append_new(command, json_string(*name));
    for (size_t i = 0; i < profile->warm.count && i < MAX_WARM_LIBRARIES; i++)
        if (request->libraries[i / CHAR_BIT] >> i % CHAR_BIT & 1)
            json_array_append_new(command, json_string(profile->warm.items[i]));
    return command;
}

static int write_plan(struct subprocess_plan *plan, struct zygote_setup *setup,
                      const struct chosen_profile *chosen, const struct launcher_request *request,
                      struct error *err)
{
    const struct profile *profile = chosen->profile;
    const struct survey *survey = chosen->survey;
    CLEANUP(root_plan_release) struct root_plan outer = {0};

    if (root_plan_make(&plan->root, profile, survey, setup->missing_layers & LAYER_ROOT, err) < 0 ||
        root_plan_extend(&plan->root, profile->network, chosen->packages, err) < 0)
        return -1;
    /* The zygote confines each job, so it has the host's interpreter, and nothing of an image on its paths.
     */
    if (profile->root &&
        root_plan_make(&outer, &(struct profile){.limits = profile->limits}, survey, false, err) < 0)
        return -1;
    if (profile->root)
        root_plan_nest(&plan->root, &outer);
    plan->command = make_command(profile, request, survey);
    plan->environment = json_copy(survey->environment);
    if (profile->workspace && !profile->root) /* any other root has it in /etc/ld.so.preload */
        json_array_append_new(plan->environment, json_string("LD_PRELOAD=" SANDBOX_SYSINFO_LIBRARY));
    plan->confinement = SUBPROCESS_ZYGOTE;
    plan->keeps_user = setup->missing_layers & LAYER_UID;
    plan->keeps_network = setup->missing_layers & LAYER_NETWORK;
    plan->stream_follows = true;
    setup->scratch = plan->root.scratch;
    snprintf(setup->interpreter, sizeof(setup->interpreter), "%s", survey->python);
    snprintf(setup->loader, sizeof(setup->loader), "%s", survey->loader);
    return 0;
}

struct zygote_process *zygote_process_start(struct event_base *loop, const struct chosen_profile *chosen,
                                            const struct launcher_request *request,
                                            struct template_facts *facts, struct fd_list *fds,
                                            struct error *err)
{
    const struct profile *profile = chosen->profile;
    CLEANUP(subprocess_plan_release) struct subprocess_plan plan = {0};
    CLEANUP(fd_list_close) struct fd_list far = {0};
    AUTO_FREE struct zygote_setup *setup = xcalloc(1, sizeof(*setup));
    struct zygote_process *zygote = xcalloc(1, sizeof(*zygote));

    setup->missing_layers = facts->missing_layers;
    setup->processes = facts->has_controller[CGROUP_PIDS] ? 0 : (uint32_t)profile->limits.processes;
    setup->has_image = profile->root != NULL;
    setup->has_proxy = profile->network != NULL;
    /* Without a user of its own, a job owns the namespace's /proc files, and could leave a mode on them. */
    setup->lends_network = facts->lends_network =
        !setup->has_proxy && !profile->workspace &&
        !(setup->missing_layers & (LAYER_SECCOMP | LAYER_NETWORK | LAYER_PID | LAYER_UID));
    *zygote = (struct zygote_process){
        loop, {.pidfd = -1}, !(setup->missing_layers & LAYER_UID), .lends_network = setup->lends_network};
    STAILQ_INIT(&zygote->queue);
    if (write_plan(&plan, setup, chosen, request, err) == 0 &&
        subprocess_connect(CONNECT_PACKETS, &zygote->socket, &plan.fds, err) == 0 &&
        io_write_all(zygote->socket.fds[0], (struct bytes){(const char *)setup, sizeof(*setup)}, err) == 0 &&
        subprocess_connect(CONNECT_PACKETS, fds, &far, err) == 0 &&
        subprocess_connect(CONNECT_OUTPUT, fds, &far, err) == 0 &&
        subprocess_start(
            &zygote->child, &plan,
            &(struct subprocess_context){far.fds[TEMPLATE_FD_ZYGOTE], .log_fd = far.fds[TEMPLATE_FD_LOG]},
            err) == 0)
        return zygote;
    zygote_process_stop(zygote);
    return NULL;
}
