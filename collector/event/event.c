#include "collector/event/event.h"

struct value value_lookup(struct value map, struct text key)
{
    for (size_t i = 0; map.kind == VALUE_MAP && i < map.length; i++) {
        if (text_equal(value_as_text(map.items[2 * i]), key))
            return map.items[2 * i + 1];
    }
    return value_null();
}

// NOLINTNEXTLINE(misc-no-recursion): no field type nests deeper than two
struct value value_copy(struct value value, struct arena *arena)
{
    if (value.kind == VALUE_TEXT)
        return value_text(arena_copy(arena, value_as_text(value)));
    if (value.kind != VALUE_LIST && value.kind != VALUE_MAP)
        return value;
    size_t count = (size_t)value.length * (value.kind == VALUE_MAP ? 2 : 1);
    struct value *items = arena_take(arena, count * sizeof(*items));

    for (size_t i = 0; i < count; i++)
        items[i] = value_copy(value.items[i], arena);
    value.items = items;
    return value;
}

void value_join(struct buffer *out, struct value list, size_t limit)
{
    for (size_t i = 0; list.kind == VALUE_LIST && i < list.length && limit > 0; i++) {
        if (i > 0) {
            buffer_add_char(out, ' ');
            limit--;
        }
        struct text word = text_head(value_as_text(list.items[i]), limit);

        buffer_add_text(out, word);
        limit -= word.length;
    }
}

void event_mark_cut(struct event *event, enum field field, uint64_t true_length,
                    struct arena *arena)
{
    event_mark_cut_name(event, field_schemas[field].name, true_length, arena);
}

void event_mark_cut_name(struct event *event, struct text name, uint64_t true_length,
                         struct arena *arena)
{
    struct value old = event_get(event, FIELD_CUT);
    size_t count = 2 * (size_t)old.length;
    struct value *items = arena_take(arena, (count + 2) * sizeof(*items));

    for (size_t i = 0; i < count; i++)
        items[i] = old.items[i];
    items[count] = value_text(name);
    items[count + 1] = value_int((int64_t)true_length);
    event_set(event, FIELD_CUT, value_map(items, old.length + 1));
}

void event_copy(struct event *to, const struct event *from, struct arena *arena)
{
    event_init(to, from->type, from->time);
    to->seq = from->seq;
    to->process = from->process;
    to->process.exe = arena_copy(arena, from->process.exe);
    for (unsigned field = event_next_field(from, 0); field < FIELD_LIMIT_ID;
         field = event_next_field(from, field + 1))
        event_set(to, field, value_copy(from->values[field], arena));
}
