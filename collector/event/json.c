#include "collector/event/json.h"

#include "collector/base/clock.h"
#include "collector/base/escape.h"

static void add_id(struct buffer *out, uint64_t id)
{
    buffer_add_char(out, '"');
    buffer_add_id(out, id);
    buffer_add_char(out, '"');
}

// NOLINTNEXTLINE(misc-no-recursion): no field type nests deeper than two
bool value_add_json(struct buffer *out, struct value value)
{
    bool is_map = value.kind == VALUE_MAP;
    bool exact = true;

    switch (value.kind) {
    case VALUE_NULL:
        buffer_add_string(out, "null");
        break;
    case VALUE_BOOL:
        buffer_add_text(out, value.integer ? TEXT("true") : TEXT("false"));
        break;
    case VALUE_INT:
        buffer_add_int(out, value.integer);
        break;
    case VALUE_TEXT:
        return escape_json(out, value_as_text(value));
    case VALUE_LIST:
    case VALUE_MAP:
        buffer_add_char(out, is_map ? '{' : '[');
        for (size_t i = 0; i < (size_t)value.length << is_map; i++) {
            if (i > 0)
                buffer_add_char(out, is_map && i % 2 ? ':' : ',');
            exact &= value_add_json(out, value.items[i]);
        }
        buffer_add_char(out, is_map ? '}' : ']');
        break;
    }
    return exact;
}

bool process_add_json(struct buffer *out, const struct process *process)
{
    buffer_add_string(out, "{\"id\":");
    add_id(out, process->id);
    buffer_add_string(out, ",\"parent_id\":");
    if (process->parent_id)
        add_id(out, process->parent_id);
    else
        buffer_add_string(out, "null");
    buffer_add_string(out, ",\"pid\":");
    buffer_add_int(out, process->pid);
    buffer_add_string(out, ",\"ns_pid\":");
    buffer_add_int(out, process->ns_pid);
    buffer_add_string(out, ",\"uid\":");
    buffer_add_int(out, process->uid);
    buffer_add_string(out, ",\"exe\":");
    bool exact = value_add_json(out, process->exe.length ? value_text(process->exe) : value_null());

    buffer_add_char(out, '}');
    return exact;
}

/* `name` is the dotted path to `value`; it is left as it was found. */
// NOLINTNEXTLINE(misc-no-recursion): no field type nests deeper than two
static void add_raw(struct buffer *out, struct buffer *name, struct value value)
{
    size_t name_length = name->length;

    if (value.kind == VALUE_TEXT && !utf8_is_valid(value_as_text(value))) {
        if (out->data[out->length - 1] != '{')
            buffer_add_char(out, ',');
        escape_json(out, buffer_text(name));
        buffer_add_string(out, ":\"");
        buffer_add_base64(out, value_as_text(value));
        buffer_add_char(out, '"');
    }
    for (size_t i = 0; (value.kind == VALUE_LIST || value.kind == VALUE_MAP) && i < value.length;
         i++) {
        buffer_add_char(name, '.');
        if (value.kind == VALUE_MAP)
            buffer_add_text(name, value_as_text(value.items[2 * i]));
        else
            buffer_add_int(name, (int64_t)i);
        add_raw(out, name, value.items[value.kind == VALUE_MAP ? 2 * i + 1 : i]);
        name->length = name_length;
    }
}

void event_add_raw_json(struct buffer *out, const struct event *event)
{
    struct buffer name = {0};

    buffer_add_char(out, '{');
    buffer_add_string(&name, "process.exe");
    add_raw(out, &name, value_text(event->process.exe));
    for (unsigned field = event_next_field(event, 0); field < FIELD_LIMIT_ID;
         field = event_next_field(event, field + 1)) {
        name.length = 0;
        buffer_add_text(&name, field_schemas[field].name);
        add_raw(out, &name, event->values[field]);
    }
    buffer_add_char(out, '}');
    buffer_free(&name);
}

void event_add_json(struct buffer *out, const char *session, const struct event *event)
{
    const struct event_schema *schema = &event_schemas[event->type];
    bool exact = true;

    buffer_add_string(out, "{\"session\":\"");
    buffer_add_string(out, session);
    buffer_add_string(out, "\",\"seq\":");
    buffer_add_int(out, (int64_t)event->seq);
    buffer_add_string(out, ",\"time\":\"");
    clock_add_rfc3339(out, event->time);
    buffer_add_string(out, "\",\"type\":\"");
    buffer_add_text(out, schema->name);
    buffer_add_char(out, '"');
    if (event->process.id) {
        buffer_add_string(out, ",\"process\":");
        exact &= process_add_json(out, &event->process);
    }
    for (const struct field_use *use = schema->fields; use->presence; use++) {
        struct value value = event_get(event, use->field);

        if (value.kind == VALUE_NULL && use->presence == PRESENCE_MAYBE)
            continue;
        buffer_add_string(out, ",\"");
        buffer_add_text(out, field_schemas[use->field].name);
        buffer_add_string(out, "\":");
        if (field_schemas[use->field].type == TYPE_ID && value.kind == VALUE_INT)
            add_id(out, (uint64_t)value.integer);
        else
            exact &= value_add_json(out, value);
    }
    if (!exact) {
        buffer_add_string(out, ",\"raw\":");
        event_add_raw_json(out, event);
    }
    buffer_add_char(out, '}');
}
