#include "service/survey/vm_survey.h"

#include <sys/stat.h>
#include <unistd.h>

#include "executor/shim/image_file.h"
#include "protocol/users.h"

#define KVM_DEVICE "/dev/kvm"

/* If the service is root, a monitor runs as a user that owns nothing, and comes in by the device's group. */
static int find_kvm_group(int64_t *group, struct error *err)
{
    const mode_t group_access = S_IRGRP | S_IWGRP;
    const mode_t public_access = S_IROTH | S_IWOTH;
    struct stat st;

    if (stat(KVM_DEVICE, &st) < 0 || access(KVM_DEVICE, R_OK | W_OK) < 0)
        return error_system(err, KVM_DEVICE);
    if (!users_for_sandboxes() || (st.st_mode & public_access) == public_access)
        return 0;
    if ((st.st_mode & group_access) != group_access || !st.st_gid)
        return error_set(err,
                         KVM_DEVICE " is for root alone, and no virtual machine runs as root (give it the "
                                    "group kvm and the mode 0660)");
    *group = st.st_gid;
    return 0;
}

static int check_image(const struct profile *profile, struct error *err)
{
    const char *path = profile->image ? profile->image : "";
    struct stat st;

    if (!*path)
        return error_set(err, "name an image with --image or `image:` (`lockgate image build` makes one)");
    AUTO_CLOSE int image = image_open(path, err);
    if (image < 0)
        return -1;
    if (image_format(image) == OLDEST_IMAGE_FORMAT && (profile->network || profile->packages))
        return error_set(
            err, "%s is from an earlier release, and cannot offer \"%s\"; run `lockgate image build` again",
            path, profile->network ? "network" : "packages");
    if (profile->backend != BACKEND_FIRECRACKER)
        return 0;
    if (image_check_vmlinux(image, err) < 0)
        return error_prefix(err, "cannot boot %s", path);
    /* Firecracker takes no descriptor, and opens the file again as its own user. */
    if (users_for_sandboxes() && fstat(image, &st) == 0 && !(st.st_mode & S_IROTH))
        return error_set(err, "every user must be able to read %s (chmod a+r; its folder may stay closed)",
                         path);
    return 0;
}

int vm_survey(const struct profile *profile, struct survey *survey, struct error *err)
{
#ifndef __x86_64__
    return error_set(err, "needs an x86-64 host");
#endif
    bool is_firecracker = profile->backend == BACKEND_FIRECRACKER;

    /* First for Firecracker, since no image would help there. */
    if (is_firecracker && find_kvm_group(&survey->kvm_group, err) < 0)
        return error_prefix(err, "needs KVM (microvm can do without, with --emulate)");
    if (check_image(profile, err) < 0)
        return -1;
    if (!is_firecracker && !profile->emulate && find_kvm_group(&survey->kvm_group, err) < 0)
        return error_prefix(err, "needs KVM, or --emulate, which is far slower");
    return 0;
}
