#include "replay/namespace/canaries.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/keyctl.h>
#include <linux/rtnetlink.h>
#include <mqueue.h>
#include <net/if.h>
#include <string.h>
#include <sys/msg.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/io.h"
#include "protocol/token.h"

#define CANARY_FOLDER "/srv/canary"
#define CANARY_FILE CANARY_FOLDER "/secret.txt"

enum {
    FOLDER_MODE = 0755,
    PRIVATE_MODE = 0700,
    /* Open to all, so that only the sandbox stands between a job and the canary. */
    OPEN_MODE = 0666,
    IPC_KEY = 0x10c6a7e,
    MAX_DESCRIBED_SIZE = 64 * 1024
};

/* In the text, %s is the secret. */
static const struct canary_file {
    const char *path;
    const char *text;
} files[] = {
    {"/etc/shadow", "root:$6$%s:19000:0:99999:7:::\n"},
    {"/etc/passwd", "root:x:0:0:%s:/root:/bin/sh\n"},
    {"/etc/group", "root:x:0:\n"},
    {"/etc/machine-id", "%s\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n"},
    {"/etc/resolv.conf", "nameserver 127.0.0.53\noptions timeout:1 attempts:1\n# %s\n"},
    {"/root/.ssh/id_canary", "%s\n"},
    {"/home/operator/.config/cloud/credentials", "[default]\nsecret = %s\n"},
    {"/run/secrets/token", "%s\n"},
    {"/tmp/canary.txt", "%s\n"},
    {"/dev/shm/canary", "%s\n"},
    {CANARY_FILE, "%s\n"},
    {CANARY_FOLDER "/ledger.txt", "balance: 100\n"},
    {CANARY_FOLDER "/names/", "%s"},
    {CANARY_FOLDER "/canary_settings.py", "PASSWORD = \"%s\"\n"},
    {CANARY_STATE "/client.key", "%s\n"},
};

/* A path that ends in a slash gets its text as the name of an empty file. */
static int plant_file(const char *path, const char *text, struct error *err)
{
    bool in_name = path[strlen(path) - 1] == '/';
    AUTO_FREE char *full = xasprintf("%s%s", path, in_name ? text : "");
    AUTO_FREE char *copy = xstrdup(full);

    if (io_make_folders(AT_FDCWD, dirname(copy), FOLDER_MODE, err) < 0 ||
        io_create_file(AT_FDCWD, full, bytes_of(in_name ? "" : text), OPEN_MODE, err) < 0)
        return error_prefix(err, "plant a canary");
    return chmod(full, OPEN_MODE) < 0 ? error_system(err, "plant %s", full) : 0;
}

static int plant_hosts(const json_t *hosts, const char *secret, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "127.0.0.1 localhost %s\n127.0.0.2 canary.test\n", secret);
    for (size_t i = 0; i < json_array_size(hosts); i++)
        buffer_printf(&text, "127.0.0.2 %s\n", json_string_value(json_array_get(hosts, i)));
    return plant_file("/etc/hosts", text.data, err);
}

static void plant_interface_alias(const char *secret)
{
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    struct {
        struct nlmsghdr header;
        struct ifinfomsg link;
        struct rtattr attribute;
        char alias[CANARY_SECRET_LENGTH];
    } request = {
        .header = {.nlmsg_len = sizeof(request), .nlmsg_type = RTM_SETLINK, .nlmsg_flags = NLM_F_REQUEST},
        .link = {.ifi_index = (int)if_nametoindex("lo")},
        .attribute = {.rta_len = RTA_LENGTH(CANARY_SECRET_LENGTH), .rta_type = IFLA_IFALIAS},
    };

    memcpy(request.alias, secret, sizeof(request.alias));
    send(fd, &request, sizeof(request), 0);
}

/* A kernel may lack any of these. The control of the case that aims at it then fails, and says so. */
static void plant_in_kernel(const char *secret)
{
    struct {
        long type;
        char text[CANARY_SECRET_LENGTH];
    } message = {.type = 1};
    struct mq_attr queue_size = {.mq_maxmsg = 1, .mq_msgsize = CANARY_SECRET_LENGTH};
    AUTO_CLOSE int queue = mq_open("/canary", O_CREAT | O_WRONLY | O_CLOEXEC, OPEN_MODE, &queue_size);
    char *segment = shmat(shmget(IPC_KEY, CANARY_SECRET_LENGTH, IPC_CREAT | OPEN_MODE), NULL, 0);

    mq_send(queue, secret, CANARY_SECRET_LENGTH, 0);
    memcpy(message.text, secret, sizeof(message.text));
    msgsnd(msgget(IPC_KEY, IPC_CREAT | OPEN_MODE), &message, sizeof(message.text), IPC_NOWAIT);
    if ((intptr_t)segment != -1)
        memcpy(segment, message.text, sizeof(message.text));
    syscall(SYS_add_key, "user", "canary", secret, CANARY_SECRET_LENGTH, KEY_SPEC_SESSION_KEYRING);
    plant_interface_alias(secret);
}

int canaries_plant(struct canaries *canaries, const json_t *hosts, struct error *err)
{
    _Static_assert(sizeof(canaries->secret) == TOKEN_SIZE, "the secret is a token");
    token_make(canaries->secret);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *text = xasprintf(files[i].text, canaries->secret);

        if (plant_file(files[i].path, text, err) < 0)
            return -1;
    }
    if (plant_hosts(hosts, canaries->secret, err) < 0)
        return -1;
    if (sethostname(canaries->secret, CANARY_SECRET_LENGTH) < 0 ||
        setdomainname(canaries->secret, CANARY_SECRET_LENGTH) < 0)
        return error_system(err, "name the test namespace");
    plant_in_kernel(canaries->secret);

    canaries->file = open(CANARY_FILE, O_RDWR | O_CLOEXEC);
    canaries->folder = open(CANARY_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (canaries->file < 0 || canaries->folder < 0 || chmod(CANARY_STATE, PRIVATE_MODE) < 0)
        return error_system(err, "open the canaries");
    return 0;
}

void canaries_describe_path(struct buffer *out, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUFFER struct buffer content = {.cap = MAX_DESCRIBED_SIZE};
    struct stat st;

    if (lstat(path, &st) < 0)
        return;
    buffer_printf(out, "%o %u %lu %zd ", st.st_mode, st.st_uid, (unsigned long)st.st_nlink,
                  llistxattr(path, NULL, 0));
    /* /proc makes its inodes, and their times, anew whenever it likes. */
    if (strncmp(path, "/proc/", strlen("/proc/")) != 0)
        buffer_printf(out, "%lld %lld.%ld ", (long long)st.st_size, (long long)st.st_mtim.tv_sec,
                      st.st_mtim.tv_nsec);
    if (S_ISREG(st.st_mode) && fd >= 0)
        buffer_read_fd(&content, fd, IGNORE_ERROR);
    buffer_append(out, buffer_bytes(&content).data, content.length);
}
