#include "collector/event/sandbox.h"

static void keep(struct sandbox *sandbox, struct text *to, const struct event *event,
                 enum field field)
{
    if (event_knows(event, field))
        *to = arena_copy(&sandbox->storage, event_text(event, field));
}

static void describe(struct sandbox *sandbox, const struct event *event)
{
    keep(sandbox, &sandbox->name, event, FIELD_NAME);
    keep(sandbox, &sandbox->cgroup, event, FIELD_CGROUP);
    keep(sandbox, &sandbox->runtime, event, FIELD_RUNTIME);
    keep(sandbox, &sandbox->sensor, event, FIELD_SENSOR);
    keep(sandbox, &sandbox->container_id, event, FIELD_CONTAINER_ID);
    keep(sandbox, &sandbox->image, event, FIELD_IMAGE);
    keep(sandbox, &sandbox->pod, event, FIELD_POD);
    keep(sandbox, &sandbox->namespace_name, event, FIELD_NAMESPACE);
    if (event_knows(event, FIELD_LABELS))
        sandbox->labels = value_copy(event_get(event, FIELD_LABELS), &sandbox->storage);
    sandbox->host_only |= text_is(event_text(event, FIELD_VISIBILITY), "host-only");
}

void sandbox_apply(struct sandbox *sandbox, const struct event *event)
{
    switch (event->type) {
    case EVENT_SESSION_START:
        sandbox->started = event->time;
        sandbox->adopted = event_bool(event, FIELD_ADOPTED);
        describe(sandbox, event);
        break;
    case EVENT_SESSION_UPDATE:
        describe(sandbox, event);
        break;
    case EVENT_SESSION_PAUSE:
    case EVENT_SESSION_RESUME:
        sandbox->paused = event->type == EVENT_SESSION_PAUSE;
        break;
    case EVENT_SESSION_END:
        keep(sandbox, &sandbox->end_reason, event, FIELD_REASON);
        sandbox->ended = true;
        break;
    default:
        break;
    }
}

void sandbox_free(struct sandbox *sandbox)
{
    arena_free(&sandbox->storage);
    *sandbox = (struct sandbox){0};
}
