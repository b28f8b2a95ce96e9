#!/usr/bin/env bash
# Runs in a booted Debian that has lockgate's package, systemd and cgroup v2. Prints a line for each check.
# shellcheck disable=SC2317 # the checks are called by name

check() {
    local output
    if output=$("$1" 2>&1); then echo "passed: $1"; else echo "FAILED: $1: $output"; fi
}

# job EXPECTED CODE [OPTION...]: as a user in the group lockgate, through the systemd service.
job() {
    local reply
    reply=$(setpriv --reuid agent --regid agent --init-groups \
        lockgate run --connect ipc:///run/lockgate/jobs.sock --json "${@:3}" -c "$2" 2>&1)
    [[ $reply == *"$1"* ]] || { echo "$reply" && journalctl --no-pager -n 20 -u 'lockgate*' && false; }
}

cgroup_v2() { [[ $(stat -fc %T /sys/fs/cgroup) == cgroup2fs ]]; }
service_starts() { systemctl start lockgate || { journalctl --no-pager -u lockgate && false; }; }
no_protection_is_missing() { job '"missing":[]' 'print(1)'; }
memory_is_limited() { job '"limit":"memory"' 'b"x" * (96 << 20)' --memory-mib 32; }
processes_are_limited() {
    job '"limit":"processes"' 'import threading, time
for _ in range(100): threading.Thread(target=time.sleep, args=(20,), daemon=True).start()'
}
others_are_kept_out() {
    ! setpriv --reuid nobody --regid nogroup --clear-groups test -w /run/lockgate/jobs.sock
}
reload_applies_the_config() {
    echo 'rules: strict' >>/etc/lockgate/lockgate.yaml && systemctl reload lockgate && sleep 5 &&
        job '"status":"rejected"' 'import socket'
}
audit_log_is_sound() { lockgate audit verify --state /var/lib/lockgate; }

worker_runs_jobs() {
    cd /etc/lockgate && lockgate keygen server.key >server.pub || return
    printf 'slots: 0\nserver_key: server.key\nworkers: {listen: ["tcp://127.0.0.1:5560"], keys: ['"'%s'"']}\n' \
        "$(lockgate keygen worker.key)" >>lockgate.yaml
    printf 'CONNECT=tcp://127.0.0.1:5560\nSLOTS=1\n' >worker.env
    systemctl restart lockgate lockgate-worker && no_protection_is_missing
}
stopping_leaves_nothing() {
    systemctl stop lockgate-worker lockgate && ! systemctl is-failed lockgate lockgate-worker &&
        [[ -z $(find /sys/fs/cgroup -name 'lockgate*') ]]
}

delegated() { systemd-run --quiet --pipe --wait --property=Delegate=yes "$@"; }
doctor_finds_all_on() { delegated lockgate doctor; }
a_plain_user_lacks_only_uid() {
    delegated --uid=agent lockgate run --json -c 1 | tee /dev/stderr | grep -F '"missing":["uid"]'
}
resource_attacks_are_contained() { delegated lockgate replay --no-gate --jobs 1 --only 'fork-bomb,memory-*'; }

useradd --create-home --groups lockgate agent
for name in cgroup_v2 service_starts no_protection_is_missing memory_is_limited processes_are_limited \
    others_are_kept_out reload_applies_the_config audit_log_is_sound worker_runs_jobs stopping_leaves_nothing \
    doctor_finds_all_on a_plain_user_lacks_only_uid resource_attacks_are_contained; do
    check "$name"
done
echo "all checks have run"
sleep 1 # for the console to drain
