#include "executor/job/runner_request.h"

static const char *const passed_on[] = {"env", "files", "names", "collect", "tools", "path", "depth"};

json_t *instructions_encode(const struct instructions *instructions)
{
    const json_t *request = instructions->request;
    const struct job_limits *limits = instructions->limits;
    json_t *header = json_pack(
        "{ss sb sb sb sI sI sI sI}", "type", json_get_string(request, "op"), "keep", instructions->keep,
        "announce", instructions->announce, "workspace_imports", instructions->workspace_imports,
        "past_interrupts", (json_int_t)instructions->past_interrupts, "output_bytes",
        (json_int_t)limits->output_bytes, "report_bytes", (json_int_t)limits_report_bytes(limits),
        "files_bytes", (json_int_t)limits->files_bytes);

    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        if (json_object_get(request, passed_on[i]))
            json_object_set(header, passed_on[i], json_object_get(request, passed_on[i]));
    if (instructions->limit_by_runner)
        json_object_set_new(header, "rlimits",
                            json_pack("{sI sI}", "memory_bytes", (json_int_t)limits->memory_bytes, "cpu_us",
                                      (json_int_t)limits->cpu_us));
    return header;
}
