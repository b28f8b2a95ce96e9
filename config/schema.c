#include "config/schema.h"

/* The operator names the index, and a company's own is seldom public. */
#define INDEX_ADDRESSES "[10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 127.0.0.0/8, '::1']"

const char *const backend_names[] = {"native", "bubblewrap", "firejail",    "runc", "gvisor",
                                     "docker", "microvm",    "firecracker", NULL};
const char *const layer_names[] = {"seccomp", "landlock", "cgroups", "network", "pid", "root", "uid", NULL};
const char *const resolve_names[] = {"here", "both", "upstream", NULL};

const struct field network_fields[] = {
    FIELD(network_settings, allow, .fallback = "[]", .syntax = SYNTAX_DESTINATION),
    FIELD(network_settings, private_addresses, .fallback = "[]", .syntax = SYNTAX_SUBNET),
    FIELD(network_settings, ca_file, .absent = AS_NULL, .syntax = SYNTAX_PATH),
    FIELD(network_settings, connections, .fallback = "256", .min = 1, .max = 10000),
    FIELD(network_settings, upload_mib, .fallback = "16", .min = 1, .max = MILLION),
    FIELD(network_settings, download_mib, .fallback = "256", .min = 1, .max = MILLION),
    {0},
};

const struct field upstream_fields[] = {
    FIELD(upstream_settings, url, .syntax = SYNTAX_PROXY_URL),
    FIELD(upstream_settings, credentials_file, .absent = AS_NULL, .syntax = SYNTAX_PATH),
    FIELD(upstream_settings, direct, .fallback = "[]", .syntax = SYNTAX_DESTINATION),
    FIELD(upstream_settings, resolve, .fallback = "here", .names = resolve_names),
    FIELD(upstream_settings, timeout, .fallback = "20", .min = INSTANT, .max = 3600),
    {0},
};

static const struct field package_fields[] = {
    FIELD(package_settings, allow, .fallback = "[]", .syntax = SYNTAX_PIN),
    FIELD(package_settings, constraints, .absent = AS_NULL, .syntax = SYNTAX_PATH),
    FIELD(package_settings, index, .absent = AS_NULL),
    FIELD(package_settings, file_hosts, .fallback = "[]", .syntax = SYNTAX_DESTINATION),
    FIELD(package_settings, private_addresses, .fallback = INDEX_ADDRESSES, .syntax = SYNTAX_SUBNET),
    FIELD(package_settings, ca_file, .absent = AS_NULL, .syntax = SYNTAX_PATH),
    FIELD(package_settings, timeout, .fallback = "300", .min = INSTANT, .max = DAY),
    FIELD(package_settings, size_mib, .fallback = "512", .min = 1, .max = 1024),
    FIELD(package_settings, cache_mib, .fallback = "4096", .min = 1, .max = MILLION),
    {0},
};

const struct field profile_fields[] = {
    FIELD(profile, python, .fallback = USUAL_PYTHON),
    FIELD(profile, backend, .fallback = "native", .names = backend_names),
    FIELD(profile, image, .absent = AS_NULL),
    FIELD(profile, runtime, .absent = AS_NULL),
    FIELD(profile, emulate, .fallback = "false"),
    FIELD(profile, snapshot, .fallback = "true"),
    FIELD(profile, workspace, .fallback = "false", .absent = LEFT_OUT),
    FIELD(profile, root, .absent = LEFT_OUT, .syntax = SYNTAX_PATH),
    FIELD(profile, preload, .fallback = "[]", .syntax = SYNTAX_MODULE),
    FIELD(profile, warm, .fallback = "[numpy, pandas, scipy, matplotlib, sklearn, sympy]",
          .syntax = SYNTAX_MODULE),
    FIELD(profile, workspace_imports, .fallback = "true"),
    FIELD(profile, disable, .fallback = "[]", .names = layer_names),
    FIELD_STRUCT(profile, limits, limits_fields),
    FIELD(profile, rules, .absent = AS_NULL, .syntax = SYNTAX_RULES),
    FIELD_POINTER(profile, network, network_fields, .absent = AS_NULL),
    FIELD_POINTER(profile, packages, package_fields, .absent = AS_NULL),
    {0},
};

static const struct field quota_fields[] = {
    FIELD(quota, rate, .fallback = "0", .max = MILLION),
    FIELD(quota, burst, .fallback = "0", .max = MILLION),
    FIELD(quota, concurrency, .fallback = "0", .max = MILLION),
    FIELD(quota, cpu_seconds, .fallback = "0", .max = YEAR),
    FIELD(quota, cpu_window, .fallback = "3600", .min = INSTANT, .max = YEAR),
    FIELD(quota, audit_mib, .fallback = "0", .max = 1000 * MILLION),
    FIELD(quota, audit_window, .fallback = "86400", .min = INSTANT, .max = YEAR),
    FIELD(quota, fetch_mib, .fallback = "0", .max = MILLION),
    FIELD(quota, sessions, .fallback = "0", .max = MILLION),
    {0},
};

static const struct field tls_fields[] = {
    FIELD(tls_files, certificate, .syntax = SYNTAX_PATH),
    FIELD(tls_files, key, .syntax = SYNTAX_PATH),
    {0},
};

const struct field tenant_fields[] = {
    FIELD(tenant_settings, jobs, .syntax = SYNTAX_ENDPOINT),
    FIELD(tenant_settings, push, .syntax = SYNTAX_ENDPOINT),
    FIELD(tenant_settings, results, .syntax = SYNTAX_ENDPOINT),
    FIELD(tenant_settings, socket_group, .absent = AS_NULL, .syntax = SYNTAX_GROUP),
    FIELD(tenant_settings, client_keys, .fallback = "[]", .syntax = SYNTAX_PUBLIC_KEY),
    FIELD(tenant_settings, http, .fallback = "[]", .syntax = SYNTAX_ADDRESS),
    FIELD(tenant_settings, http_tokens, .fallback = "[]", .syntax = SYNTAX_TOKEN_DIGEST),
    FIELD_POINTER(tenant_settings, tls, tls_fields, .absent = AS_NULL),
    FIELD(tenant_settings, behind_tls_proxy, .fallback = "false"),
    FIELD(tenant_settings, rules, .syntax = SYNTAX_RULES),
    FIELD(tenant_settings, workspace_rules, .absent = LEFT_OUT, .syntax = SYNTAX_DERIVED),
    FIELD(tenant_settings, profiles, .syntax = SYNTAX_NAME),
    FIELD_STRUCT(tenant_settings, quota, quota_fields),
    FIELD_STRUCT(tenant_settings, user_quota, quota_fields),
    {0},
};

static const struct field queue_fields[] = {
    FIELD(queue_settings, jobs, .fallback = "10000", .min = 1, .max = 10 * MILLION),
    FIELD(queue_settings, mib, .fallback = "512", .min = 1, .max = MILLION),
    FIELD(queue_settings, connections, .fallback = "4096", .min = 1, .max = MILLION),
    FIELD(queue_settings, wait, .fallback = "600", .min = INSTANT, .max = YEAR),
    {0},
};

static const struct field audit_fields[] = {
    FIELD(audit_settings, retention_days, .fallback = "0", .max = 36500),
    FIELD(audit_settings, heads_file, .absent = AS_NULL, .syntax = SYNTAX_PATH),
    FIELD(audit_settings, head_interval, .fallback = "60", .min = INSTANT, .max = YEAR),
    FIELD(audit_settings, postgres, .absent = AS_NULL),
    FIELD(audit_settings, writer, .absent = AS_NULL),
    {0},
};

static const struct field worker_fields[] = {
    FIELD(worker_settings, listen, .fallback = "[]", .syntax = SYNTAX_ENDPOINT),
    FIELD(worker_settings, keys, .fallback = "[]", .syntax = SYNTAX_PUBLIC_KEY),
    FIELD(worker_settings, timeout, .fallback = "15", .min = 0.5, .max = 3600),
    {0},
};

const struct field config_fields[] = {
    FIELD(settings, version, .fallback = "1", .min = 1, .max = 1),
    FIELD(settings, slots, .max = 1024),
    FIELD(settings, max_running, .max = 65536),
    FIELD(settings, drain_timeout, .fallback = "10", .max = DAY),
    FIELD(settings, role_timeout, .fallback = "20", .min = 0.5, .max = DAY),
    FIELD_STRUCT(settings, limits, limits_fields),
    FIELD(settings, rules, .fallback = "default", .syntax = SYNTAX_RULES),
    FIELD_STRUCT(settings, queue, queue_fields),
    FIELD_STRUCT(settings, sessions, session_limits_fields),
    FIELD_MAP(settings, profiles, profile_fields, .fallback = "{default: {}}"),
    FIELD_MAP(settings, tenants, tenant_fields, .fallback = "{local: {}}"),
    FIELD_STRUCT(settings, workers, worker_fields),
    FIELD(settings, server_key, .syntax = SYNTAX_PATH),
    FIELD_STRUCT(settings, audit, audit_fields),
    FIELD(settings, metrics, .absent = AS_NULL, .syntax = SYNTAX_ADDRESS),
    FIELD_POINTER(settings, upstream_proxy, upstream_fields, .absent = AS_NULL),
    {0},
};

static const struct field uplink_fields[] = {FIELD(uplink_settings, connect), FIELD(uplink_settings, name),
                                             FIELD(uplink_settings, public),  FIELD(uplink_settings, secret),
                                             FIELD(uplink_settings, server),  {0}};

const struct field package_source_fields[] = {
    FIELD(package_source, index),
    FIELD(package_source, hosts),
    FIELD(package_source, ca_file),
    FIELD(package_source, pip_wheel),
    FIELD(package_source, python),
    FIELD(package_source, locked),
    {0},
};

static const char *const root_item_names[] = {"folder", "link", "file", "image", "device", "host", NULL};

static const struct field root_item_fields[] = {
    FIELD(root_item, kind, .names = root_item_names), FIELD(root_item, path), FIELD(root_item, content), {0}};

static const struct field survey_fields[] = {
    FIELD(survey, python),
    FIELD(survey, loader),
    FIELD(survey, trees),
    FIELD(survey, image_python),
    FIELD_LIST(survey, workspace, root_item_fields),
    FIELD_LIST(survey, machine, root_item_fields),
    FIELD(survey, environment),
    FIELD(survey, installer_environment),
    FIELD(survey, runtime),
    FIELD(survey, runtime_release),
    FIELD(survey, runtime_changed_at),
    FIELD(survey, kvm_group),
    FIELD(survey, snapshot_sources),
    FIELD_POINTER(survey, packages, package_source_fields, .absent = AS_NULL),
    FIELD_POINTER(survey, installer, profile_fields, .absent = AS_NULL),
    {0},
};

const struct field added_fields[] = {
    FIELD(settings, state),
    FIELD(settings, gate),
    FIELD(settings, generation),
    FIELD_MAP(settings, surveys, survey_fields),
    FIELD(settings, instance),
    FIELD(settings, scratch),
    FIELD(settings, status_folder),
    FIELD(settings, private),
    FIELD(settings, tenant_names),
    FIELD_STRUCT(settings, curve, FIELDS(FIELD(curve_keys, public), FIELD(curve_keys, secret))),
    FIELD_MAP(settings, tls_identities, FIELDS(FIELD(tls_identity, certificate), FIELD(tls_identity, key))),
    FIELD(settings, upstream_credentials),
    FIELD(settings, upstream_generation),
    FIELD_POINTER(settings, uplink, uplink_fields),
    FIELD(settings, rule_sets),
    FIELD(settings, rule_digests),
    {0},
};
