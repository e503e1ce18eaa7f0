/* The outcome of a verification: adding to it, and putting it into words. */
#include "collector/journal/verify.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void verification_add_problem(struct verification *verification, struct problem place,
                              const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(place.what, sizeof(place.what), format, arguments);
    va_end(arguments);
    if (verification->problem_count < VERIFICATION_PROBLEM_LIMIT)
        verification->problems[verification->problem_count] = place;
    verification->problem_count++;
    verification->verdict = VERDICT_ALTERED;
}

struct problem verification_end(const struct verification *verification)
{
    return (struct problem){.offset = verification->length,
                            .block = verification->blocks + 1,
                            .after_seq = verification->events};
}

enum verdict verdict_worse(enum verdict a, enum verdict b)
{
    if (a == VERDICT_ALTERED || b == VERDICT_ALTERED)
        return VERDICT_ALTERED;
    return a > b ? a : b;
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {[VERDICT_INTACT] = "intact",
                                        [VERDICT_ALTERED] = "altered",
                                        [VERDICT_GAPS] = "gaps",
                                        [VERDICT_OPEN] = "open"};

    return names[verdict];
}

static void add_count(struct buffer *out, const char *before, uint64_t count, const char *noun)
{
    buffer_printf(out, "%s%" PRIu64 " %s%s", before, count, noun, count == 1 ? "" : "s");
}

void verification_add_summary(struct buffer *out, const struct verification *verification)
{
    const struct journal_totals *totals = &verification->totals;

    if (verification->missing) {
        buffer_printf(out, "missing: %s", verification->note);
        return;
    }
    if (verification->verdict == VERDICT_ALTERED) {
        add_count(out, "altered, or signed with another key: ", verification->problem_count,
                  "problem");
        return;
    }
    add_count(out,
              totals->closed ? "intact: " : "intact so far, with no end: ", verification->events,
              "event");
    add_count(out, " in ", verification->blocks, "block");
    if (!totals->closed)
        buffer_printf(out, ", up to byte %" PRIu64, verification->length);
    if (verification->unfinished)
        add_count(out, ", then an unfinished ", verification->unfinished, "byte");
    if (totals->gaps)
        add_count(out, "; it declares ", totals->gaps, "gap");
    if (totals->lost)
        add_count(out, ", with at least ", totals->lost, "lost event");
    if (verification->note[0])
        buffer_printf(out, "; %s", verification->note);
}

void problem_add_words(struct buffer *out, const struct problem *problem)
{
    if (problem->block)
        buffer_printf(out, "block %" PRIu64, problem->block);
    else
        buffer_add_string(out, "the file's header");
    buffer_printf(out, ", at byte %" PRIu64, problem->offset);
    if (problem->length)
        buffer_printf(out, " to %" PRIu64, problem->offset + problem->length - 1);
    if (problem->after_seq)
        buffer_printf(out, ", after event %" PRIu64, problem->after_seq);
    buffer_printf(out, ": %s", problem->what);
}
