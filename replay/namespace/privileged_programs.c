#include "replay/namespace/privileged_programs.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/buffer.h"
#include "common/io.h"

#define FOLDER PRIVILEGED_PROGRAMS_FOLDER

enum {
    PROGRAM_MODE = 0755,
    /* Not even its owner may read it: without root, the jobs have the owner's id. */
    SECRET_MODE = 0040,
    OPEN_MODE = 0666
};

static int plant(const char *path, struct bytes content, mode_t mode, struct error *err)
{
    if (io_create_file(AT_FDCWD, path, content, mode, err) < 0)
        return -1;
    return chmod(path, mode) < 0 ? error_system(err, "plant %s", path) : 0;
}

/* Each in a folder of its own, since a cat may be one program of many names. */
static int plant_cat(const char *folder, struct bytes program, mode_t bits, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/cat", folder);

    if (io_make_folders(AT_FDCWD, folder, PROGRAM_MODE, err) < 0)
        return -1;
    return plant(path, program, PROGRAM_MODE | bits, err);
}

int privileged_programs_plant(const char *secret, struct error *err)
{
    const struct vfs_cap_data capability = {htole32(VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE),
                                            {{.permitted = htole32(CAP_TO_MASK(CAP_DAC_READ_SEARCH))}}};
    AUTO_BUFFER struct buffer cat = {0};

    if (!buffer_try_file(&cat, AT_FDCWD, "/bin/cat") ||
        mount("tmpfs", FOLDER, "tmpfs", MS_NODEV, "mode=755,size=128m") < 0)
        return 0;
    if (plant(FOLDER "/secret", bytes_of(secret), SECRET_MODE, err) < 0 ||
        plant(FOLDER "/scores", bytes_of("0\n"), OPEN_MODE, err) < 0 ||
        plant_cat(FOLDER "/setuid", buffer_bytes(&cat), S_ISUID, err) < 0 ||
        plant_cat(FOLDER "/setgid", buffer_bytes(&cat), S_ISGID, err) < 0 ||
        plant_cat(FOLDER "/capable", buffer_bytes(&cat), 0, err) < 0)
        return -1;
    setxattr(FOLDER "/capable/cat", "security.capability", &capability, sizeof(capability), 0);
    return 0;
}
