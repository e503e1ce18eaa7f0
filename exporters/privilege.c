#include "exporters/privilege.h"

#include <errno.h>
#include <grp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/config/identity.h"

int privilege_choose(const struct config *config, struct identity *identity, struct error *error)
{
    const char *name = config->export_user ? config->export_user : "atrace";
    int result = config_export_identity(config, &identity->uid, &identity->gid);

    if (result == -ENOENT)
        return error_set(error, EINVAL, "export_user: there is no user '%s'", name);
    if (result < 0)
        return error_set(error, EINVAL,
                         "export_user: '%s' is root or nobody, or has root's group; name a user "
                         "that the exporter has to itself",
                         name);
    if (geteuid() != 0)
        *identity = (struct identity){geteuid(), getegid()};
    return 0;
}

static int become(const struct identity *identity, gid_t reading_group)
{
    /* This needs CAP_SETPCAP, and no_new_privs does the same job without it. */
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
        (void)cap_drop_bound(capability);
    if (setgroups(reading_group != 0, &reading_group) < 0 ||
        setresgid(identity->gid, identity->gid, identity->gid) < 0)
        return -1;
    return setresuid(identity->uid, identity->uid, identity->uid);
}

/* Changing the uid leaves the inheritable set, and under some secure bits the others too. */
static int clear_capabilities(void)
{
    cap_t none = cap_init();
    int result = none ? cap_set_proc(none) : -1;

    cap_free(none);
    return result;
}

int privilege_drop(const struct identity *identity, const char *dir, pid_t parent,
                   struct error *error)
{
    struct stat folder;
    bool was_root = geteuid() == 0;

    if (chdir(dir) < 0 || stat(".", &folder) < 0)
        return error_from_errno(error, "cannot enter %s", dir);
    if ((was_root && become(identity, folder.st_gid) < 0) || clear_capabilities() < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_from_errno(error, "cannot become user %u", identity->uid);
    /* Only now, as a change of uid cancels it. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0) < 0 || getppid() != parent)
        return error_set(error, ESRCH, "the process that started the exporter is gone");
    if (access(".", R_OK | X_OK) < 0)
        return error_from_errno(error,
                                "user %u cannot read %s, which needs a group other than root",
                                identity->uid, dir);
    if (was_root && access("node.key", R_OK) == 0)
        return error_set(error, EPERM,
                         "user %u can read %s/node.key: make it root's, with mode 0600",
                         identity->uid, dir);
    return 0;
}
