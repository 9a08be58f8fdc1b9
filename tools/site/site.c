#include "site/site.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/size.h"
#include "util/cuda.h"

static const char *expanded(const char *path)
{
    const struct passwd *user = getpwuid(getuid());
    if (user && text_starts(path, "~/"))
        path = alloc_text("%s%s", user->pw_dir, path + 1);
    const char *mark = strstr(path, "%u");
    if (!mark)
        return path;
    return alloc_text("%.*s%s%s", (int)(mark - path), path,
                      user ? user->pw_name : alloc_text("%u", getuid()), mark + 2);
}

/* Whether limits are observed, and which memory counts, goes with each limit, in its source. */
static void fill_unset(const struct policy *policy, struct settings *settings)
{
    static const enum option_id options[] = {OPTION_LOG,    OPTION_NO_LOG,      OPTION_LOG_MAX,
                                             OPTION_RECORD, OPTION_STATE_DIR,   OPTION_MANAGED,
                                             OPTION_QUIET,  OPTION_LOG_READERS, OPTION_HOST_GRACE};
    bool names_a_log = settings->values[OPTION_LOG] != NULL;
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *text = policy->values[options[i]].text;
        if (text && !settings->values[options[i]] && !(options[i] == OPTION_NO_LOG && names_a_log))
            settings->values[options[i]] = expanded(text);
    }
}

const char *site_read(struct site_rules *site, struct settings *settings)
{
    *site = (struct site_rules){.job = scheduler_identify()};
    const char *named = settings->values[OPTION_POLICY];
    char *full = named ? realpath(named, NULL) : NULL;
    settings->values[OPTION_POLICY] = named = full ? full : named;
    bool has_own = access(POLICY_OF_SITE, F_OK) == 0 || errno != ENOENT;
    const char *error =
        has_own ? policy_read(&site->policy, POLICY_OF_SITE, site->job.queue) : NULL;
    if (!error && named && !(has_own && strcmp(named, POLICY_OF_SITE) == 0))
        error = policy_read(has_own ? &site->extra : &site->policy, named, site->job.queue);
    site->is_off = !policy_switch(&site->policy, POLICY_ENABLED, true) ||
                   policy_switch(&site->policy, POLICY_EXEMPT, false);
    if (!error) {
        fill_unset(&site->extra, settings);
        fill_unset(&site->policy, settings);
    }
    return error;
}

/* With no policy and no site wrapper, a user may observe what the scheduler's limit would do. */
static struct limit_source source_of(const struct site_rules *site, const struct policy *policy,
                                     const struct settings *settings)
{
    struct limit_source source = settings->own;
    source.job = settings->job;
    if (policy->path || site->is_binding) {
        source.observe = policy_switch(policy, OPTION_OBSERVE, false);
        source.spare_managed = span_is(span_of(policy_text(policy, OPTION_MANAGED, "")), "log");
        source.no_follow = policy_switch(policy, OPTION_NO_FOLLOW, false);
    }
    return source;
}

static void set(struct site_rules *site, struct limit_source *source, int option, const char *value,
                const char *origin)
{
    source->limits[option] = value;
    LIST_ADD(site->origins, (struct origin){option, value, origin});
}

static void set_from(struct site_rules *site, struct limit_source *source, int option,
                     const struct policy *policy, int key)
{
    if (policy->values[key].text)
        set(site, source, option, policy->values[key].text,
            alloc_text("%s:%d", policy->path, policy->values[key].line));
}

static const char *size_value(uint64_t bytes)
{
    bytes = min_u64(max_u64(bytes, MIB), INT64_MAX);
    return bytes % MIB ? alloc_text("%" PRIu64, bytes) : alloc_text("%" PRIu64 "M", bytes / MIB);
}

static uint64_t visible_gpus(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    uint64_t count = !visible && cuda_gpus()->count > 0 ? (uint64_t)cuda_gpus()->count : 1;
    for (; visible && (visible = strchr(visible, ',')); visible++)
        count++;
    return count;
}

/* A soft limit on address space was meant as one on memory, and the job may raise it. */
static uint64_t soft_limit(struct settings *settings)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur >= limit.rlim_max)
        return 0;
    settings->values[OPTION_LIFT] = alloc_text("%" PRIu64, (uint64_t)limit.rlim_cur);
    return limit.rlim_cur;
}

static struct limit_source scheduler_source(struct site_rules *site, struct settings *settings)
{
    struct limit_source source = source_of(site, &site->policy, settings);
    const struct scheduler_job *job = &site->job;
    if (!job->scheduler)
        return source;
    const char *origin = alloc_text("the request to %s", job->scheduler->title);
    struct scheduled request;
    if (!scheduler_request(job, &site->policy, settings->state_dir, &request)) {
        set_from(site, &source, OPTION_JOB_LIMIT, &site->policy, POLICY_FALLBACK);
        site->warning = alloc_text("%s did not say what job %s requested, so %s",
                                   job->scheduler->title, job->name,
                                   source.limits[OPTION_JOB_LIMIT] ? "the policy's fallback applies"
                                                                   : "no request is enforced");
    }
    if (request.gpu && policy_switch(&site->policy, POLICY_DIVIDE, false))
        request.gpu = max_u64(request.gpu / visible_gpus(), 1);
    if (request.gpu)
        set(site, &source, OPTION_JOB_LIMIT, size_value(request.gpu), origin);
    uint64_t soft = job->scheduler->has_soft_limits && !source.observe ? soft_limit(settings) : 0;
    if (soft && (!request.host || soft < request.host))
        set(site, &source, OPTION_HOST_LIMIT, size_value(soft), "s_vmem");
    else if (request.host)
        set(site, &source, OPTION_HOST_LIMIT, size_value(request.host), origin);
    return source;
}

static bool is_limited(const struct limit_sources *sources, int option)
{
    for (int i = 0; i < sources->count; i++)
        if (sources->items[i].limits[option] && !sources->items[i].observe)
            return true;
    return false;
}

static bool add_policy(struct site_rules *site, const struct policy *policy,
                       struct settings *settings)
{
    struct limit_source ceilings = source_of(site, policy, settings);
    struct limit_source defaults = ceilings;
    for (int option = 0; option < SOURCE_LIMITS; option++) {
        set_from(site, &ceilings, option, policy, option);
        if (!is_limited(&settings->sources, option) && !site->requested[option])
            set_from(site, &defaults, option, policy, POLICY_DEFAULT_LIMIT + option);
    }
    return settings_add_source(settings, &ceilings) && settings_add_source(settings, &defaults);
}

/* Whoever could move the quota or stretch the grace period could get round the limit. */
static void pin_enforcement(const struct policy *policy, struct settings *settings)
{
    settings->state_dir = expanded(policy_text(policy, OPTION_STATE_DIR, SETTINGS_STATE_DIR));
    settings->values[OPTION_HOST_GRACE] = policy_text(policy, OPTION_HOST_GRACE, NULL);
    settings->host_grace = policy_number(policy, OPTION_HOST_GRACE, SETTINGS_HOST_GRACE) * SECOND;
}

bool site_add_limits(struct site_rules *site, struct settings *settings, bool is_outermost)
{
    if (site->is_off)
        return add_policy(site, &site->extra, settings);
    struct limit_sources inherited = settings->sources;
    inherited.count = settings->inherited_count;
    if (is_outermost || (site->policy.path && !limit_sources_enforce_shared(&inherited)))
        pin_enforcement(&site->policy, settings);
    site->is_binding = is_outermost;
    struct limit_source scheduled = scheduler_source(site, settings);
    for (int option = 0; option < SOURCE_LIMITS; option++)
        site->requested[option] = scheduled.limits[option] != NULL;
    scheduled.job = alloc_text("%s@%s", settings->job, site_host());
    return settings_add_source(settings, &scheduled) && add_policy(site, &site->policy, settings) &&
           add_policy(site, &site->extra, settings);
}

const char *site_setting(enum option_id option)
{
    static struct settings settings;
    static struct site_rules site;
    settings_read_environment(&settings);
    site_read(&site, &settings);
    return settings.values[option];
}

const char *site_host(void)
{
    static char host[256];
    gethostname(host, sizeof host - 1);
    return host;
}

static bool is_old_and_ours(const char *path, time_t oldest)
{
    struct stat status;
    return lstat(path, &status) == 0 && status.st_uid == geteuid() && !S_ISLNK(status.st_mode) &&
           status.st_mtime < oldest;
}

static void remove_if_old(const char *folder, time_t oldest)
{
    glob_t logs;
    if (!is_old_and_ours(folder, oldest) ||
        glob(alloc_text("%s/*" LOG_SUFFIX, folder), 0, NULL, &logs) != 0)
        return;
    bool is_old = true;
    for (size_t i = 0; i < logs.gl_pathc; i++)
        is_old &= is_old_and_ours(logs.gl_pathv[i], oldest);
    for (size_t i = 0; is_old && i < logs.gl_pathc; i++)
        unlink(logs.gl_pathv[i]);
    if (is_old)
        rmdir(folder);
    globfree(&logs);
}

/* Only in the policy's own folder, so that logs which a user keeps elsewhere are safe; and not
 * again for each of a job's tasks. */
void site_remove_old_logs(const struct site_rules *site)
{
    unsigned days = policy_number(&site->policy, POLICY_LOG_KEEP_DAYS, 0);
    const char *folder = expanded(policy_text(&site->policy, OPTION_LOG, ""));
    glob_t jobs;
    if (!days || scheduler_is_in_task(&site->job) || *folder != '/' || strpbrk(folder, "*?[\\") ||
        glob(alloc_text("%s/*", folder), GLOB_ONLYDIR, NULL, &jobs) != 0)
        return;
    for (size_t i = 0; i < jobs.gl_pathc; i++)
        if (!strpbrk(jobs.gl_pathv[i], "*?[\\"))
            remove_if_old(jobs.gl_pathv[i], time(NULL) - (time_t)days * 24 * 3600);
    globfree(&jobs);
}
