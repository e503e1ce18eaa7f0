#include "collector/correlate/hostname.h"

#include <ctype.h>

void hostname_set(struct event *event, struct text name, struct arena *arena)
{
    if (text_ends_with(name, "."))
        name.length--;
    if (name.length > HOSTNAME_LIMIT)
        event_mark_cut(event, FIELD_HOST, name.length, arena);
    name = text_head(name, HOSTNAME_LIMIT);
    char *lower = arena_take(arena, name.length);

    for (size_t i = 0; i < name.length; i++)
        lower[i] = (char)tolower((unsigned char)name.data[i]);
    event_set(event, FIELD_HOST,
              name.length ? value_text((struct text){lower, name.length}) : value_null());
}
