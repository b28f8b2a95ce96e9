#include "service/service_cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/io.h"
#include "common/log.h"
#include "executor/launcher/cgroup_tree.h"

static bool parent_is_lockgate(void)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/exe", getppid());
    struct stat own;
    struct stat parent;

    return stat("/proc/self/exe", &own) == 0 && stat(path, &parent) == 0 && own.st_dev == parent.st_dev &&
           own.st_ino == parent.st_ino;
}

static int move_service(int dir_fd, const char *procs_file, struct error *err)
{
    AUTO_FREE char *parent = xasprintf("%d", getppid());

    if (parent_is_lockgate() && io_write_file(dir_fd, procs_file, parent, err) < 0)
        return -1;
    return io_write_file(dir_fd, procs_file, "0", err);
}

static void leave_leaf(int dir_fd)
{
    if (move_service(dir_fd, "cgroup.procs", IGNORE_ERROR) == 0)
        unlinkat(dir_fd, CGROUP_SERVICE_LEAF, AT_REMOVEDIR);
}

/* The cgroup that the service was started in, if it is on cgroup v2. */
static int open_unified_home(void)
{
    struct cgroup_place place;

    if (!cgroup_place_find(CGROUP_MEMORY, &place) || !place.unified)
        return -1;
    return open(place.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int service_cgroup_divide(struct error *err)
{
    AUTO_CLOSE int home = open_unified_home();

    cgroup_tree_sweep();
    if (home < 0 || cgroup_enable_controllers(home, err) == 0 || err->number != EBUSY)
        return 0;
    if (mkdirat(home, CGROUP_SERVICE_LEAF, 0755) < 0 && errno != EEXIST)
        return 0;
    /* If others share the cgroup, it is not the service's to divide; results will say what is missing. */
    if (move_service(home, CGROUP_SERVICE_LEAF "/cgroup.procs", err) < 0 ||
        cgroup_enable_controllers(home, err) < 0)
        leave_leaf(home);
    return 0;
}

void service_cgroup_sweep(pid_t launcher_pid)
{
    if (!cgroup_tree_sweep())
        log_warning("cgroups of launcher %d are still busy; the next start removes them", launcher_pid);
}

void service_cgroup_restore(void)
{
    AUTO_CLOSE int home = open_unified_home();

    if (home < 0 || faccessat(home, CGROUP_SERVICE_LEAF, F_OK, 0) < 0)
        return;
    /* The kernel refuses this while another service's jobs still use the controllers. */
    if (io_write_file(home, "cgroup.subtree_control", "-memory -pids -cpu", IGNORE_ERROR) == 0)
        leave_leaf(home);
}
