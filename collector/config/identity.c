#include "collector/config/identity.h"

#include <errno.h>
#include <pwd.h>

#include "collector/base/units.h"

/* Whatever else is unmapped or unprivileged on a machine shares this id. */
enum {
    NOBODY = 65534
};

int config_export_identity(const struct config *config, uid_t *uid, gid_t *gid)
{
    const struct passwd *user = getpwnam(config->export_user ? config->export_user : "atrace");
    uint64_t number = EXPORT_NAMELESS_ID;

    if (!user && config->export_user) {
        if (!units_parse_count(config->export_user, UINT32_MAX - 1, &number))
            return -ENOENT;
        user = getpwuid((uid_t)number);
    }
    *uid = user ? user->pw_uid : (uid_t)number;
    *gid = user ? user->pw_gid : (gid_t)number;
    return *uid == 0 || *gid == 0 || *uid == NOBODY ? -EPERM : 0;
}
