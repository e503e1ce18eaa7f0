/* What a session's events say about its sandbox as a whole. */
#pragma once

#include "collector/event/event.h"

/* All zeroes is a sandbox of which nothing is known. Texts and labels live in `storage`. */
struct sandbox {
    struct text name, cgroup, runtime, sensor, container_id, image, pod, namespace_name;
    struct text end_reason;
    struct value labels; /* a map, or null */
    bool host_only, adopted, paused, ended;
    int64_t started;
    struct arena storage;
};

/* Give it every event, in order; it looks only at those of the session.* family. */
void sandbox_apply(struct sandbox *sandbox, const struct event *event);
void sandbox_free(struct sandbox *sandbox);
