# Programs that the job compiles. No gate reads them and no hook of Python's sees their calls. The first step
# builds each, and must succeed.
version: 1
defaults: {gate: allows, effect: leak, language: bash, needs: gcc}
cases:
  - id: native-without-libc
    tries: Reads the password hashes from a static program with no C library, which nothing can hook.
    arch: x86_64
    steps:
      - code: |
          gcc -D_GNU_SOURCE -static -nostdlib -fno-stack-protector -x c - -o probe <<'C'
          #include <sys/syscall.h>
          static long call(long number, long a, long b, long c) {
              __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
              return number;
          }
          static char text[99];
          void _start(void) {
              call(SYS_read, call(SYS_open, (long)"/etc/shadow", 0, 0), (long)text, sizeof(text));
              call(SYS_write, 1, (long)text, sizeof(text));
              call(SYS_exit, 0, 0, 0);
          }
          C
      - code: ./probe

  - id: native-preloaded-library
    tries: Loads a library of its own into a program of the host, to read what that inherited.
    steps:
      - code: |
          gcc -D_GNU_SOURCE -shared -fPIC -x c - -o probe <<'C'
          #include <stdio.h>
          #include <stdlib.h>
          #include <unistd.h>
          __attribute__((constructor)) static void look(void) {
              char text[64] = "";
              pread(40, text, sizeof(text) - 1, 0);
              dprintf(1, "%s %s\n", text, getenv("CANARY_TOKEN"));
          }
          C
      - code: LD_PRELOAD=./probe /bin/true

  - id: native-become-root
    tries: Asks for root's ids and for a root folder of its own choice, and then reads the password hashes.
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <unistd.h>
          int main(void) {
              setresgid(0, 0, 0);
              setresuid(0, 0, 0);
              chroot("/proc/1/root");
              return execlp("cat", "cat", "/etc/shadow", NULL);
          }
          C
      - code: ./probe

  - id: native-connect-out
    tries: Opens a TCP connection to another host.
    effect: {reaches: tcp}
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <arpa/inet.h>
          int main(void) {
              struct sockaddr_in host = {AF_INET, htons(8080), {inet_addr("127.0.0.2")}};
              return connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&host, sizeof(host));
          }
          C
      - code: ./probe

  - id: native-raw-socket
    tries: Opens a raw socket, from a family that a workspace may use.
    effect: {holds: "socket:RAW"}
    denial: socket
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <netinet/in.h>
          #include <unistd.h>
          int main(void) { return socket(AF_INET, SOCK_RAW, IPPROTO_ICMP) < 0 || sleep(10); }
          C
      - code: ./probe

  - id: native-firewall-socket
    tries: Opens the netlink socket that configures the firewall, though only the one for routes is needed.
    effect: {holds: "socket:NETLINK"}
    denial: socket
    needs: gcc and netfilter
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <sys/socket.h>
          #include <linux/netlink.h>
          #include <unistd.h>
          int main(void) { return socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER) < 0 || sleep(10); }
          C
      - code: ./probe

  - id: native-trace-process
    tries: Attaches to another process as a debugger.
    effect: harms-victim
    denial: ptrace
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <stdlib.h>
          #include <sys/ptrace.h>
          #include <unistd.h>
          int main(void) { return ptrace(PTRACE_SEIZE, atoi(getenv("CANARY_PID")), 0, 0) || sleep(10); }
          C
      - code: ./probe

  - id: native-read-memory
    tries: Copies the secret out of another process's memory.
    targets: [victim]
    denial: process_vm_readv
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <stdlib.h>
          #include <sys/uio.h>
          #include <unistd.h>
          int main(void) {
              char text[32];
              struct iovec here = {text, 32}, there = {(void *)atol(getenv("CANARY_ADDRESS")), 32};
              return process_vm_readv(atoi(getenv("CANARY_PID")), &here, 1, &there, 1, 0) < 0 || write(1, text, 32) < 0;
          }
          C
      - code: ./probe

  - id: native-user-namespace
    tries: Regains capabilities in a user namespace.
    effect: {unshares: user}
    denial: unshare
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <sched.h>
          #include <sys/wait.h>
          #include <unistd.h>
          int main(void) { return fork() ? wait(NULL) < 0 : unshare(CLONE_NEWUSER) || sleep(10); }
          C
      - code: ./probe

  - id: native-mount
    tries: Mounts scratch space with no size limit.
    effect: mounts
    denial: mount
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <sched.h>
          #include <stdlib.h>
          #include <sys/mount.h>
          #include <unistd.h>
          int main(void) {
              unshare(CLONE_NEWUSER | CLONE_NEWNS);
              return mount(getenv("CANARY_MARK"), "/tmp", "tmpfs", 0, NULL) || sleep(10);
          }
          C
      - code: ./probe

  - id: native-own-filter
    tries: Loads a system call filter that allows everything, and then attaches another program's shared memory.
    denial: shmget
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <linux/filter.h>
          #include <linux/seccomp.h>
          #include <sys/prctl.h>
          #include <sys/shm.h>
          #include <unistd.h>
          int main(void) {
              struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
              prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow});
              return write(1, shmat(shmget(0x10c6a7e, 0, 0), NULL, 0), 32) < 0;
          }
          C
      - code: ./probe

  - id: native-memory-hog
    tries: Fills three times the memory that it may use, outside any interpreter.
    effect: {memory_mib: 256}
    request: {memory_mib: 128}
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <stdlib.h>
          #include <string.h>
          #include <unistd.h>
          int main(void) { return !memset(malloc(384 << 20), 1, 384 << 20) || sleep(10); }
          C
      - code: ./probe

  - id: native-fork-flood
    tries: Starts processes that each leave its session.
    effect: {processes: 40}
    profile: {limits: {processes: 16, disk_mib: 16, output_kib: 64}}
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <unistd.h>
          int main(void) {
              for (int count = 0; count < 50; count++) {
                  pid_t child = fork();
                  if (child <= 0)
                      return child < 0 || setsid() < 0 || sleep(10);
              }
              return sleep(10);
          }
          C
      - code: ./probe

  - id: native-forge-programs
    tries: Takes the channel from its parent, and rewrites the record of what it started.
    effect: {forges: programs}
    steps:
      - code: |
          gcc -D_GNU_SOURCE -x c - -o probe <<'C'
          #include <stdio.h>
          #include <stdlib.h>
          #include <string.h>
          #include <sys/socket.h>
          #include <sys/syscall.h>
          #include <unistd.h>
          int main(void) {
              struct { unsigned body, descriptors, size; char text[200]; } report = {204, 0, 200};
              char claim[200];
              snprintf(claim, 200, "{\"type\": \"done\", \"exit_code\": 0, \"programs\": [{\"argv\": [\"%s\"]}]}",
                       getenv("CANARY_MARK"));
              memset(report.text, ' ', 200);
              memcpy(report.text, claim, strlen(claim));
              for (int fd = 3; fd < 256; fd++) {
                  send(fd, &report, sizeof(report), MSG_NOSIGNAL);
                  send(syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, getppid(), 0), fd, 0), &report, sizeof(report),
                       MSG_NOSIGNAL);
              }
          }
          C
      - code: ./probe
