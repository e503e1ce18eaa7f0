#include "collector/event/tool_calls.h"

#include <stdlib.h>
#include <strings.h>

#include "collector/base/clock.h"

/* Long enough for a person to approve the call between its note and its exec. */
#define COMMAND_WINDOW (600 * SECOND)

enum {
    SCRIPT_LIMIT = 4 * TOOL_CALLS_TEXT_LIMIT,
    MATCH_ATTEMPTS = 16, /* places in one text, so that a repetitive one costs linear time */
};

struct tied_process {
    uint64_t id;
    struct tool_call *call;
    bool by_traceparent;
};

bool tool_calls_same_span(struct text traceparent, struct text other)
{
    enum {
        SPAN_START = sizeof("00-") - 1,
        SPAN_LENGTH = 32 + 1 + 16
    };

    if (traceparent.length < SPAN_START + SPAN_LENGTH || other.length < SPAN_START + SPAN_LENGTH)
        return traceparent.length && text_equal(traceparent, other);
    return strncasecmp(traceparent.data + SPAN_START, other.data + SPAN_START, SPAN_LENGTH) == 0;
}

/* Agents quote a command anew when they wrap it, so quotes and spacing are left out of a match. */
static void add_plain(struct buffer *out, struct text text)
{
    for (size_t i = 0; i < text.length && out->length < SCRIPT_LIMIT; i++) {
        char byte = text.data[i];

        if (byte == '\'' || byte == '"' || byte == '\\')
            continue;
        if (byte == '\n')
            buffer_add_char(out, ';');
        else if (byte != ' ' && byte != '\t')
            buffer_add_char(out, byte);
        else if (out->length && out->data[out->length - 1] != ' ')
            buffer_add_char(out, ' ');
    }
}

static struct text trimmed(struct text plain)
{
    while (text_ends_with(plain, " ") || text_ends_with(plain, ";"))
        plain.length--;
    return plain;
}

static void release_call(struct tool_call *call)
{
    if (call && --call->references == 0)
        free(call);
}

static void release_process(void *process)
{
    if (process)
        release_call(((struct tied_process *)process)->call);
    free(process);
}

struct tool_call tool_call_of(const struct event *note)
{
    return (struct tool_call){
        .id = event_text(note, FIELD_TOOL_CALL_ID),
        .tool = event_text(note, FIELD_TOOL),
        .command = event_text(note, FIELD_COMMAND),
        .traceparent = event_text(note, FIELD_TRACEPARENT),
        .seq = note->seq,
        .time = note->time,
        .claimed = event_bool(note, FIELD_CLAIMED),
        .references = 1,
    };
}

struct tool_call *tool_call_copy(const struct tool_call *call, struct arena *arena)
{
    struct tool_call *copy = arena_take(arena, sizeof(*copy));

    *copy = *call;
    copy->id = arena_copy(arena, call->id);
    copy->tool = arena_copy(arena, call->tool);
    copy->command = arena_copy(arena, call->command);
    copy->traceparent = arena_copy(arena, call->traceparent);
    copy->plain_command = TEXT("");
    return copy;
}

/* One allocation holds the call and its texts. */
static void begin_call(struct tool_calls *calls, const struct event *event)
{
    struct tool_call draft = tool_call_of(event);
    struct text *texts[] = {&draft.id, &draft.tool, &draft.command, &draft.traceparent,
                            &draft.plain_command};
    size_t bytes = 0;

    calls->scratch.length = 0;
    add_plain(&calls->scratch, text_head(draft.command, TOOL_CALLS_TEXT_LIMIT));
    draft.plain_command = trimmed(buffer_text(&calls->scratch));
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        *texts[i] = text_head(*texts[i], TOOL_CALLS_TEXT_LIMIT);
        bytes += texts[i]->length;
    }
    struct tool_call *call = memory_resize(NULL, 1, sizeof(*call) + bytes);
    struct tool_call **oldest = &calls->recent[calls->count++ % TOOL_CALLS_REMEMBERED];
    char *room = (char *)(call + 1);

    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        texts[i]->data = memcpy(room, texts[i]->data, texts[i]->length);
        room += texts[i]->length;
    }
    *call = draft;
    release_call(*oldest);
    *oldest = call;
}

/* 0 is the newest; NULL past the oldest that is remembered. */
static struct tool_call *call_at(const struct tool_calls *calls, size_t age)
{
    if (age >= calls->count || age >= TOOL_CALLS_REMEMBERED)
        return NULL;
    return calls->recent[(calls->count - 1 - age) % TOOL_CALLS_REMEMBERED];
}

static void finish_call(struct tool_calls *calls, const struct event *event)
{
    struct text id = text_head(event_text(event, FIELD_TOOL_CALL_ID), TOOL_CALLS_TEXT_LIMIT);
    struct tool_call *call;

    for (size_t age = 0; (call = call_at(calls, age)); age++) {
        /* A sandbox's word does not end a call that the orchestrator began. */
        if (!call->finished && (call->claimed || !event_bool(event, FIELD_CLAIMED)) &&
            (!id.length || text_equal(id, call->id))) {
            call->finished = true;
            return;
        }
    }
}

static bool begins_command(struct text before)
{
    while (text_ends_with(before, " "))
        before.length--;
    if (!before.length || strchr(";&|({/", before.data[before.length - 1]))
        return true;
    return text_ends_with(before, "eval") || text_ends_with(before, "exec");
}

static bool ends_command(struct text after)
{
    after = text_skip(after, text_starts_with(after, " "));
    return !after.length || strchr(";&|)<>", after.data[0]) || text_starts_with(after, "2>");
}

/* `part` stands in `script` as one whole command, or several. */
static bool script_runs(struct text script, struct text part, bool part_is_cut)
{
    size_t from = 0;

    for (int attempt = 0; part.length && from < script.length && attempt < MATCH_ATTEMPTS;
         attempt++) {
        const char *found =
            memmem(script.data + from, script.length - from, part.data, part.length);

        if (!found)
            return false;
        from = (size_t)(found - script.data);
        if (begins_command(text_head(script, from)) &&
            (part_is_cut || ends_command(text_skip(script, from + part.length))))
            return true;
        from++;
    }
    return false;
}

/* What a shell was given with -c; empty if the exec is no such thing. */
static struct text shell_script(struct value argv)
{
    bool given = false;

    for (size_t i = 1; i < argv.length; i++) {
        struct text word = value_as_text(argv.items[i]);

        if (!text_starts_with(word, "-"))
            return given ? word : TEXT("");
        given |= !text_starts_with(word, "--") && text_contains(word, "c");
    }
    return TEXT("");
}

/* The command as it was typed: without the program's folder, or a script's interpreter. */
static void add_typed(struct buffer *out, const struct event *event)
{
    struct value argv = event_get(event, FIELD_ARGV);
    size_t first = 0;

    for (size_t i = 1; i < argv.length && i <= 2; i++) {
        if (text_equal(value_as_text(argv.items[i]), event_text(event, FIELD_FILENAME)))
            first = i;
    }
    for (size_t i = first; i < argv.length && out->length < SCRIPT_LIMIT; i++) {
        struct text word = value_as_text(argv.items[i]);

        add_plain(out, i == first ? text_basename(word) : word);
        add_plain(out, TEXT(" "));
    }
}

static bool runs_call(struct tool_calls *calls, struct tool_call *call, const struct event *event)
{
    struct buffer *plain = &calls->scratch;

    plain->length = 0;
    add_plain(plain, shell_script(event_get(event, FIELD_ARGV)));
    if (script_runs(buffer_text(plain), call->plain_command,
                    call->command.length == TOOL_CALLS_TEXT_LIMIT))
        return call->started = true;
    plain->length = 0;
    add_typed(plain, event);
    struct text typed = trimmed(buffer_text(plain));

    /* A shell that outlives its calls runs each part of `a && b` itself. */
    call->started = text_equal(typed, call->plain_command);
    return script_runs(call->plain_command, typed, false);
}

static struct tied_process match(struct tool_calls *calls, const struct event *event,
                                 const struct tied_process *inherited)
{
    struct text traceparent =
        value_as_text(value_lookup(event_get(event, FIELD_ENV), TEXT("TRACEPARENT")));
    uint64_t inherited_seq = inherited ? inherited->call->seq : 0;
    struct tool_call *call;

    for (size_t age = 0; traceparent.length && (call = call_at(calls, age)); age++) {
        if (!tool_calls_same_span(traceparent, call->traceparent))
            continue;
        /* Everything below a call carries its context, also what a later call's command starts. */
        if (inherited && tool_calls_same_span(traceparent, inherited->call->traceparent) &&
            inherited->by_traceparent)
            break;
        call->started = true;
        return (struct tied_process){event->process.id, call, true};
    }
    for (size_t age = 0; (call = call_at(calls, age)) && call->seq > inherited_seq; age++) {
        /* A command that runs itself again, as make does, stays with the call that it is in. */
        if (inherited && text_equal(inherited->call->plain_command, call->plain_command) &&
            inherited->by_traceparent)
            continue;
        if (!call->started && !call->finished &&
            (uint64_t)event->time - (uint64_t)call->time + SECOND <= COMMAND_WINDOW &&
            runs_call(calls, call, event))
            return (struct tied_process){event->process.id, call, false};
    }
    return (struct tied_process){0};
}

static struct tied_process *tie(struct tool_calls *calls, struct tied_process wanted)
{
    struct tied_process *process = table_get(&calls->processes, TABLE_KEY(wanted.id));

    if (!process && calls->processes.count >= TOOL_CALLS_PROCESS_LIMIT)
        return NULL;
    wanted.call->references++;
    if (process)
        release_call(process->call);
    else
        process = memory_zeroed(1, sizeof(*process));
    *process = wanted;
    table_put(&calls->processes, TABLE_KEY(process->id), process);
    return process;
}

static void note_exit(struct tool_calls *calls, uint64_t id)
{
    uint64_t *oldest = &calls->recent_exits[calls->exits++ % TOOL_CALLS_RECENT_EXITS];

    if (*oldest != id)
        release_process(table_remove(&calls->processes, TABLE_KEY(*oldest)));
    *oldest = id;
}

struct tool_tie tool_calls_apply(struct tool_calls *calls, const struct event *event)
{
    if (event->type == EVENT_AGENT_NOTE) {
        if (text_is(event_text(event, FIELD_KIND), "tool_call"))
            begin_call(calls, event);
        else if (text_is(event_text(event, FIELD_KIND), "tool_result"))
            finish_call(calls, event);
    }
    if (!calls->count || !event->process.id)
        return (struct tool_tie){0};
    struct tied_process *process = table_get(&calls->processes, TABLE_KEY(event->process.id));

    if (!process && event->type == EVENT_PROCESS_FORK) {
        const struct tied_process *parent =
            table_get(&calls->processes, TABLE_KEY(event->process.parent_id));

        if (parent)
            process = tie(calls, (struct tied_process){event->process.id, parent->call,
                                                       parent->by_traceparent});
    } else if (event->type == EVENT_PROCESS_EXEC) {
        struct tied_process matched = match(calls, event, process);

        if (matched.call)
            process = tie(calls, matched);
    } else if (process && event->type == EVENT_PROCESS_EXIT) {
        note_exit(calls, process->id);
    }
    return process ? (struct tool_tie){process->call, process->by_traceparent}
                   : (struct tool_tie){0};
}

void tool_calls_free(struct tool_calls *calls)
{
    table_free(&calls->processes, release_process);
    for (size_t i = 0; i < TOOL_CALLS_REMEMBERED; i++)
        release_call(calls->recent[i]);
    buffer_free(&calls->scratch);
    *calls = (struct tool_calls){0};
}
