#include "executor/backends/relay/relayed_usage.h"

#include <sys/param.h>

enum {
    /* A sandbox's own kernel keeps time while the job is stopped. Up to 1/N of a CPU is put down to it. */
    IDLE_KERNEL_SHARE = 20,
};

/* Counts never fall, and stay small enough to be added up. */
static void raise_count(int64_t *count, const json_t *header, const char *key)
{
    *count = MAX(*count, MIN(json_get_integer(header, key), INT64_MAX / 4));
}

void relayed_usage_take_report(struct relayed_usage *meter, const json_t *header)
{
    raise_count(&meter->reported.cpu_us, header, "cpu_us");
    raise_count(&meter->reported.peak_memory_bytes, header, "peak_memory_bytes");
    raise_count(&meter->reported.memory_kills, header, "memory_kills");
    raise_count(&meter->reported.refused_forks, header, "refused_forks");
}

static int64_t idle_kernel_cpu_us(const struct relayed_usage *meter, int64_t cpu_us)
{
    enum enforcer enforcer = meter->template->facts.enforcer;

    if (meter->pause_time_us == 0 || (enforcer != ENFORCER_EMULATOR && enforcer != ENFORCER_GUEST))
        return 0;
    return MIN(cpu_us - meter->cpu_at_pause_us,
               (clock_monotonic_us() - meter->pause_time_us) / IDLE_KERNEL_SHARE);
}

void relayed_usage_set_paused(struct relayed_usage *meter, bool paused)
{
    int64_t cpu_us = cgroup_counters_read(meter->counters).cpu_us;

    meter->idle_cpu_us += idle_kernel_cpu_us(meter, cpu_us);
    meter->cpu_at_pause_us = cpu_us;
    meter->pause_time_us = paused ? clock_monotonic_us() : 0;
}

struct cgroup_usage relayed_usage_read(const struct relayed_usage *meter)
{
    struct cgroup_usage usage = cgroup_counters_read(meter->counters);

    usage.cpu_us -= meter->idle_cpu_us + idle_kernel_cpu_us(meter, usage.cpu_us);
    if (usage.cpu_us == 0)
        usage.cpu_us = meter->reported.cpu_us;
    /* A guest that the host has killed could not report its last peak. */
    if (meter->reported.peak_memory_bytes > 0 && usage.memory_kills == 0)
        usage.peak_memory_bytes =
            MAX(meter->reported.peak_memory_bytes - (int64_t)meter->template->packages_bytes, 0);
    usage.memory_kills += meter->reported.memory_kills;
    usage.refused_forks += meter->reported.refused_forks;
    return usage;
}
