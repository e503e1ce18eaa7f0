/*
 * `curl | sh` in a script or at a prompt, where no argv shows the pipe: a download to standard
 * output and a shell that reads standard input, with one parent, alive at the same time.
 */
#include "collector/detect/behaviours.h"

#include "collector/base/ascii.h"
#include "collector/base/clock.h"

/* On a busy machine a short download can be over before the shell has forked its reader. */
#define FORK_DELAY (100 * MILLISECOND)

static bool is_short_flags(struct text word)
{
    return text_starts_with(word, "-") && !text_starts_with(word, "--");
}

static bool reads_standard_input(struct value argv)
{
    for (size_t i = 1; i < argv.length; i++) {
        struct text word = value_as_text(argv.items[i]);

        if (is_short_flags(word) && text_contains(word, "s"))
            return true;
        if (!text_starts_with(word, "-") || text_is(word, "--version"))
            return text_is(word, "/dev/stdin");
    }
    return true;
}

/* curl writes there unless told otherwise, and wget only if told so. */
static bool writes_standard_output(struct value argv, bool is_wget)
{
    for (size_t i = 1; i < argv.length; i++) {
        struct text word = value_as_text(argv.items[i]);
        bool names_output = text_starts_with(word, "--output") || text_is(word, "--remote-name") ||
                            (is_short_flags(word) &&
                             (text_contains(word, "O") || (!is_wget && text_ends_with(word, "o"))));

        if (names_output)
            return text_ends_with(word, "-") ||
                   (i + 1 < argv.length && text_is(value_as_text(argv.items[i + 1]), "-"));
    }
    return !is_wget;
}

/* Then the rule on command lines has reported it. */
static bool shows_pipe(struct text command)
{
    return text_contains(command, "|") &&
           (text_contains(command, "curl") || text_contains(command, "wget"));
}

void pipes_on_exec(struct behaviours *state, struct subject *subject, struct reporter *reporter)
{
    const struct event *event = subject->event;
    const struct lineage_process *process = subject->process;
    struct text name = text_basename(event_text(event, FIELD_FILENAME));
    struct value argv = event_get(event, FIELD_ARGV);
    struct pipe_end *own, *other;

    if (!process || !process->parent || event_has(event, FIELD_ERROR))
        return;
    if ((text_is(name, "curl") || text_is(name, "wget")) &&
        writes_standard_output(argv, text_is(name, "wget"))) {
        own = &state->download;
        other = &state->shell;
    } else if (ascii_is_listed(name, "sh bash dash zsh ksh ash") && reads_standard_input(argv)) {
        own = &state->shell;
        other = &state->download;
    } else {
        return;
    }
    *own = (struct pipe_end){event->process.id, event->process.parent_id, event->seq,
                             process->started, 0};
    if (other->parent_id != own->parent_id ||
        (other->ended && clock_between(other->ended, own->started) > FORK_DELAY) ||
        state->shell.started < state->download.started ||
        (other == &state->shell && other->ended) || shows_pipe(process->parent->program->command))
        return;
    struct value events[2] = {value_int((int64_t)other->seq)};
    struct match match = {&behaviour_labels[BEHAVIOUR_DOWNLOAD_BESIDE_SHELL], event,
                          .detail = reporter_describe(subject), .earlier = events,
                          .earlier_count = 1};

    *own = *other = (struct pipe_end){0};
    reporter_raise(reporter, &match);
}

void pipes_on_exit(struct behaviours *state, const struct event *event)
{
    if (event->process.id == state->download.id)
        state->download.ended = event->time;
    if (event->process.id == state->shell.id)
        state->shell.ended = event->time;
}
