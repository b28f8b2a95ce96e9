/*
 * What an executor that was taken over may send the launcher. The input is a row of steps, each a byte that
 * says how to send the request that follows it. All is real but the start of a process: that step checks
 * the plan instead.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/state_folder.h"
#include "executor/launcher/dispatch.h"

#define PYTHON "/usr/bin/python3"

enum {
    MAX_STEPS = 24,
    HIGHEST_FD = 1023,
    FD_COUNT_BITS = 3,
    SHORT_BIT = 1 << 2,
    RELOAD_BIT = 1 << 3,
    FAIL_BIT = 1 << 4, /* a process cannot be started */
};

#define INTERPRETER "\"python\": \"" PYTHON "\", \"environment\": []"

static const char settings_text[] =
    "{\"profiles\": {\"default\": {\"warm\": [\"json\", \"csv\"]}, \"unsurveyed\": {},"
    " \"stocked\": {\"warm\": [], \"packages\": {\"allow\": [\"plain\"]}},"
    " \"wrapped\": {\"backend\": \"bubblewrap\"}},"
    " \"surveys\": {\"default\": {" INTERPRETER "},"
    " \"stocked\": {" INTERPRETER ", \"installer_environment\": [],"
    " \"packages\": {}, \"installer\": {\"warm\": [], \"network\": {}}},"
    " \"wrapped\": {" INTERPRETER ", \"runtime\": \"/usr/bin/bwrap\"}}}";

static char state[] = "/tmp/lockgate-fuzz-XXXXXX";
static char *cache;
static bool start_fails;
static struct LIST_OF(int) far_ends; /* of the zygotes' sockets, which stay open as if those were slow */
static struct arena memory;

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_packages(const char *source)
{
    AUTO_FREE char *trees = xasprintf("%s/stocked/trees/", cache);
    const char *rest = source + strlen(trees);

    require(strncmp(source, trees, strlen(trees)) == 0);
    require(rest[strspn(rest, "0123456789abcdef/sit-")] == '\0');
}

/* tests/CMakeLists.txt links this in subprocess_start's place. */
int check_plan(struct subprocess *child, const struct subprocess_plan *plan,
               const struct subprocess_context *context,
               struct error *err) __asm__("__wrap_subprocess_start");

int check_plan(struct subprocess *child, const struct subprocess_plan *plan,
               const struct subprocess_context *context, struct error *err)
{
    const char *program = json_string_value(json_array_get(plan->command, 0));
    bool is_zygote = plan->confinement == SUBPROCESS_ZYGOTE;

    (void)context;
    require(is_zygote || plan->confinement == SUBPROCESS_STAGED || strcmp(program, "/proc/self/exe") == 0);
    require(!plan->keeps_user && !plan->keeps_network && !plan->root.writable);
    for (size_t i = 2; is_zygote && i < json_array_size(plan->command); i++) {
        const char *library = json_string_value(json_array_get(plan->command, i));

        require(strcmp(library, "json") == 0 || strcmp(library, "csv") == 0);
    }
    for (size_t i = 0; i < plan->root.count; i++)
        if (plan->root.entries[i].kind == ROOT_BIND && plan->root.entries[i].content.length > 0)
            check_packages(plan->root.entries[i].content.data);
    if (is_zygote)
        *ARENA_APPEND(&memory, &far_ends) = dup(plan->fds.fds[0]);
    *child = (struct subprocess){.pidfd = -1};
    return start_fails ? error_set(err, "no process") : 0;
}

static void configure(struct launcher *launcher, int64_t generation)
{
    AUTO_JSON json_t *object = json_parse(bytes_of(settings_text), IGNORE_ERROR);
    AUTO_SETTINGS struct settings *settings = settings_read(object, IGNORE_ERROR);

    require(settings);
    settings->state = state;
    settings->generation = generation;
    launcher_configure(launcher, settings);
}

static void send_request(struct launcher *launcher, uint8_t how, const uint8_t *request)
{
    struct bytes packet = {(const char *)request,
                           sizeof(struct launcher_request) - (how & SHORT_BIT ? 1 : 0)};
    CLEANUP(fd_list_close) struct fd_list given = {0};
    CLEANUP(fd_list_close) struct fd_list returned = {0};
    struct launcher_reply reply;

    while (given.count < (how & FD_COUNT_BITS))
        given.fds[given.count++] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    start_fails = how & FAIL_BIT;
    if (launcher_dispatch(launcher, packet, &given, &reply, &returned) == DISPATCH_VIOLATION) {
        require(returned.count == 0);
        launcher_reset(launcher);
        return;
    }
    require(!(how & SHORT_BIT) && reply.fd_count == returned.count);
    require(!reply.failed || (reply.error.message[0] && reply.handle == 0 && returned.count == 0));
}

static size_t count_descriptors(void)
{
    size_t count = 0;

    for (int fd = 0; fd <= HIGHEST_FD; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void remove_state(void)
{
    rmdir(cache);
    rmdir(state);
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv) /* NOLINT(readability-non-const-parameter): libFuzzer's */
{
    (void)argc;
    (void)argv;
    signal(SIGPIPE, SIG_IGN);
    require(mkdtemp(state));
    cache = xasprintf("%s/" STATE_PACKAGES, state);
    require(mkdir(cache, S_IRWXU) == 0 && atexit(remove_state) == 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t step_size = 1 + sizeof(struct launcher_request);
    size_t descriptors = count_descriptors();
    struct cgroup_tree no_cgroups = {0};
    struct launcher launcher = {.host = {event_base_new(), &no_cgroups, .has_sandbox_users = true}};
    int64_t generation = 1;

    configure(&launcher, generation);
    for (size_t i = 0; i < MAX_STEPS && i < size / step_size; i++) {
        const uint8_t *step = data + i * step_size;

        if (*step & RELOAD_BIT)
            configure(&launcher, ++generation);
        send_request(&launcher, *step, step + 1);
    }
    launcher_release(&launcher);
    event_base_free(launcher.host.loop);
    while (far_ends.count > 0)
        close(far_ends.items[--far_ends.count]);
    arena_release(&memory);
    far_ends.items = NULL;
    require(count_descriptors() == descriptors);
    return 0;
}
