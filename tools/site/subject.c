#include "site/subject.h"

#include <fnmatch.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <unistd.h>

static bool is_number(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

bool subject_identify(struct subject *subject, const char *user)
{
    const struct passwd *entry = !user             ? getpwuid(getuid())
                                 : is_number(user) ? getpwuid((uid_t)strtoul(user, NULL, 10))
                                                   : getpwnam(user);
    if (user && !entry)
        return false;
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    subject->uid = entry ? entry->pw_uid : getuid();
    subject->names[SECTION_HOST] = alloc_text("%s", host);
    subject->names[SECTION_USER] =
        entry ? alloc_text("%s", entry->pw_name) : alloc_text("%u", getuid());
    subject->home = entry ? alloc_text("%s", entry->pw_dir) : getenv("HOME");
    gid_t *groups = alloc_zeroed(NGROUPS_MAX * sizeof *groups);
    int count = user ? NGROUPS_MAX : getgroups(NGROUPS_MAX, groups);
    LIST_ADD(subject->groups, user ? entry->pw_gid : getgid());
    if (user && getgrouplist(subject->names[SECTION_USER], entry->pw_gid, groups, &count) < 0)
        count = 0;
    for (int i = 0; i < count; i++)
        LIST_ADD(subject->groups, groups[i]);
    free(groups);
    return true;
}

static bool is_pattern(const char *name)
{
    return strpbrk(name, "*?[") != NULL;
}

/* Asking for each group's name can be slow, so only a pattern does that. */
static bool is_in_group(const struct subject *subject, const char *name)
{
    const struct group *group = is_number(name) || is_pattern(name) ? NULL : getgrnam(name);
    gid_t id = group ? group->gr_gid : is_number(name) ? (gid_t)strtoul(name, NULL, 10) : (gid_t)-1;
    LIST_EACH(own, subject->groups)
        if (*own == id ||
            (is_pattern(name) && (group = getgrgid(*own)) && fnmatch(name, group->gr_name, 0) == 0))
            return true;
    return false;
}

static bool matches(const struct subject *subject, enum section_kind kind, const char *name)
{
    const char *own = subject->names[kind];
    if (kind == SECTION_GROUP)
        return is_in_group(subject, name);
    if (kind == SECTION_USER && is_number(name))
        return strtoul(name, NULL, 10) == subject->uid;
    if (kind == SECTION_HOST && own && !strchr(name, '.'))
        own = alloc_text("%.*s", (int)strcspn(own, "."), own);
    bool ignores_case = kind == SECTION_HOST || kind == SECTION_QOS || kind == SECTION_ACCOUNT;
    return own &&
           (strcmp(name, own) == 0 || fnmatch(name, own, ignores_case ? FNM_CASEFOLD : 0) == 0);
}

static void take_name(struct section *section, const struct subject *subject, struct span typed,
                      bool checks)
{
    bool is_group = section->kind == SECTION_GROUP;
    bool is_quoted = typed.length >= 2 && strchr("\"'", *typed.start) &&
                     typed.start[typed.length - 1] == *typed.start;
    const char *name =
        alloc_text("%.*s", (int)typed.length - 2 * is_quoted, typed.start + is_quoted);
    name += is_group && *name == '@';
    if (!*name || *name == '@' || strpbrk(name, "\"") ||
        (strpbrk(name, " \t") && !is_quoted && !is_group))
        section->error = "part names with commas, and put quotes round one that has a space";
    else if (fnmatch("*\\[*[0-9]-[0-9][0-9]*]*", name, 0) == 0)
        section->error = "brackets in a name match one character, and not a range of numbers; "
                         "write gpu0[1-9], gpu1[0-2]";
    else if (checks && !is_number(name) && !is_pattern(name) &&
             (is_group ? !getgrnam(name) : section->kind == SECTION_USER && !getpwnam(name)))
        section->unknown = name;
    section->applies |= matches(subject, section->kind, name);
}

struct section subject_section(const struct subject *subject, const char *heading, bool checks)
{
    static const char *const words[] = {"default", "host",  "queue", "qos",
                                        "account", "group", "user",  "partition"};
    struct span rest = span_trim(span_of(heading));
    struct span word = span_next(&rest, " \t:");
    size_t kind = 0;
    while (word.length && kind < COUNT_OF(words) && !span_is(word, words[kind]))
        kind++;
    bool has_names = rest.start && span_trim(rest).length;
    if (kind == COUNT_OF(words) || has_names == (kind == SECTION_DEFAULT))
        return (struct section){.error = "a section is [default], or host, queue, partition, qos, "
                                         "account, group or user and some names"};
    struct section section = {kind == SECTION_KINDS ? SECTION_QUEUE : (enum section_kind)kind,
                              !has_names, NULL, NULL};
    while (has_names && rest.start)
        take_name(&section, subject, span_trim(span_next(&rest, ",")), checks);
    return section;
}

const char *subject_expand(const struct subject *subject, const char *path)
{
    static const char *const marks[] = {"~", "$HOME", "${HOME}", "$USER", "${USER}", "%u"};
    const char *done = "";
    for (const char *at = path; *at;) {
        size_t mark = at == path && (!at[1] || at[1] == '/') ? 0 : 1;
        while (mark < COUNT_OF(marks) && !text_starts(at, marks[mark]))
            mark++;
        const char *value = mark == COUNT_OF(marks) ? NULL
                            : mark < 3              ? subject->home
                                                    : subject->names[SECTION_USER];
        size_t length = value ? strlen(marks[mark]) : 1 + strcspn(at + 1, "$%");
        bool is_longer_name =
            value && *at == '$' && at[1] != '{' && at[length] && !strchr("/.-", at[length]);
        if (is_longer_name || (!value && (*at == '$' || (*at == '~' && at == path))))
            return NULL;
        done =
            alloc_text("%s%.*s", done, (int)(value ? strlen(value) : length), value ? value : at);
        at += length;
    }
    return done;
}
