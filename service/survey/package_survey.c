#include "service/survey/package_survey.h"

#include <sys/stat.h>

#include "common/clock.h"
#include "config/destination.h"
#include "config/schema.h"
#include "executor/backends/program.h"
#include "executor/launcher/certificates.h"

enum {
    /* The scratch space holds the wheels, and the files twice while pip moves them. It counts as memory. */
    DISK_FACTOR = 3,
    CONTAINER_TMP_SHARE = 4, /* as in executor/launcher/runtimes/docker.c */
    SPARE_DISK_MIB = 32,
    PIP_MEMORY_MIB = 512,
    PROCESSES = 16,
    OUTPUT_KIB = 64,
    CONNECTIONS = 4096,
    UPLOAD_MIB = 16,
    INDEX_PAGES_MIB = 64,
    MAX_ANSWER_SIZE = 16 * 1024,
    ANSWER_TIMEOUT_US = 10 * US_PER_SECOND,
};

/* Beside the profile's section. */
struct survey_question {
    const char *image;
};

struct survey_failure {
    const char *error;
};

/* The jobs' back end and interpreter. Nothing of their network or limits, and no protection disabled. */
static struct profile *make_installer(const struct profile *profile, const struct package_source *source,
                                      struct arena *memory)
{
    const struct package_settings *section = profile->packages;
    int64_t disk_mib = DISK_FACTOR * section->size_mib + SPARE_DISK_MIB;
    struct network_settings *network = ARENA_NEW(memory, struct network_settings);
    struct profile *installer = ARENA_NEW(memory, struct profile);

    *network = (struct network_settings){
        .allow = source->hosts,
        .private_addresses = section->private_addresses,
        .ca_file = source->ca_file,
        .connections = CONNECTIONS,
        .upload_mib = UPLOAD_MIB,
        .download_mib = section->size_mib + INDEX_PAGES_MIB,
    };
    *installer = (struct profile){
        .python = profile->python,
        .backend = profile->backend,
        .runtime = profile->runtime,
        .image = profile->image,
        .emulate = profile->emulate,
        .limits = {.timeout = section->timeout,
                   .cpus = 1,
                   .processes = PROCESSES,
                   .memory_mib = disk_mib + PIP_MEMORY_MIB,
                   .disk_mib = disk_mib * (profile->backend == BACKEND_DOCKER ? CONTAINER_TMP_SHARE : 1),
                   .output_kib = OUTPUT_KIB,
                   .files_mib = section->size_mib + SPARE_DISK_MIB},
        .network = network,
    };
    return installer;
}

static int read_source(const json_t *answer, struct package_source *source, struct arena *memory,
                       struct error *err)
{
    AUTO_BUFFER struct buffer certificates = {0};
    struct survey_failure failure = {0};
    struct destination_pattern pattern;

    if (fields_read(FIELDS(FIELD(survey_failure, error, .absent = AS_NULL)), answer, &failure, memory, err) <
            0 ||
        fields_read(package_source_fields, answer, source, memory, err) < 0)
        return error_set(err, "the interpreter could not read pip's settings (its traceback is in the log)");
    if (failure.error)
        return error_set(err, "%s", failure.error);
    FOR_EACH (host, source->hosts)
        if (destination_pattern_parse(*host, &pattern, err) < 0)
            return error_prefix(err, "the index");
    return certificates_load(source->ca_file, &certificates, err);
}

/* Words that change with the image, so that what was installed for one is not given to another. */
static int identify_image(const struct profile *profile, const char *runtime, struct buffer *words,
                          struct error *err)
{
    struct stat st;

    buffer_printf(words, "%s ", backend_names[profile->backend]);
    if (!runtime) /* a replay asks only whether the settings could work */
        return 0;
    if (profile->backend == BACKEND_DOCKER) {
        buffer_printf(words, "%s ", profile->python);
        return program_ask(WORDS(runtime, "image", "inspect", "--format", "{{.Id}}", "--", profile->image),
                           ANSWER_TIMEOUT_US, words, err);
    }
    if (stat(profile->image, &st) < 0)
        return error_system(err, "stat %s", profile->image);
    buffer_printf(words, "%llu %lld %lld.%ld", (unsigned long long)st.st_ino, (long long)st.st_size,
                  (long long)st.st_mtim.tv_sec, st.st_mtim.tv_nsec);
    return 0;
}

json_t *package_survey(const struct profile *profile, struct survey *survey, struct arena *memory,
                       struct error *err)
{
    AUTO_JSON json_t *section =
        fields_write(fields_find(profile_fields, "packages")->members, profile->packages, json_object());
    AUTO_BUFFER struct buffer question = {0};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer image = {.cap = MAX_ANSWER_SIZE};
    bool has_image = backend_has_image(profile->backend);

    if (profile->packages->allow.count == 0) {
        error_format(err, 0,
                     "nothing is allowed (list name==version under \"allow\", or remove the section)");
        return NULL;
    }
    if (has_image && identify_image(profile, survey->runtime, &image, err) < 0)
        return NULL;
    fields_write(FIELDS(FIELD(survey_question, image)), &(struct survey_question){buffer_bytes(&image).data},
                 section);
    json_append(&question, section);
    if (program_ask_python(has_image ? USUAL_PYTHON : profile->python, "-EsB",
                           "runner/find_package_source.py", buffer_bytes(&question), &text, err) < 0)
        return NULL;

    AUTO_JSON json_t *answer = json_parse(buffer_bytes(&text), err);
    survey->packages = ARENA_NEW(memory, struct package_source);
    if (read_source(answer, survey->packages, memory, err) < 0)
        return NULL;
    survey->installer = make_installer(profile, survey->packages, memory);
    return json_incref(answer);
}
