#include "collector/detect/detect.h"

#include <stdlib.h>

#include "collector/detect/behaviours.h"
#include "collector/detect/rules.h"

struct detector {
    struct reporter reporter;
    struct behaviours behaviours;
};

struct detector *detector_new(void)
{
    return memory_zeroed(1, sizeof(struct detector));
}

void detector_free(struct detector *detector)
{
    if (!detector)
        return;
    reporter_free(&detector->reporter);
    behaviours_free(&detector->behaviours);
    free(detector);
}

void detector_report_every_match(struct detector *detector)
{
    detector->reporter.unbounded = true;
}

static bool admits(const struct rule *rule, const struct event *event)
{
    if (rule->admission == ADMIT_SUCCESSES)
        return !event_has(event, FIELD_ERROR);
    return rule->admission != ADMIT_IP_FLOWS || event_knows(event, FIELD_REMOTE_IP);
}

static void report_match(struct detector *detector, const struct rule *rule,
                         struct subject *subject)
{
    const struct event *event = subject->event;
    struct match match = {&rule->label, event, .detail = reporter_describe(subject)};

    /* For a built-in rule, the same program doing the same thing again is no news. */
    if (rule->built_in && event->type != EVENT_PROCESS_EXEC)
        match.identity = reporter_hash(reporter_hash(0, event->process.exe), match.detail);
    else if (rule->admission == ADMIT_IP_FLOWS)
        match.identity = reporter_hash((uint64_t)event_int(event, FIELD_FLOW), TEXT("flow"));
    reporter_raise(&detector->reporter, &match);
}

/* Text made to be too costly for a rule must not pass in silence. */
static void report_undecided(struct detector *detector, const struct rule *rule,
                             const struct event *event)
{
    struct match match = {&behaviour_labels[BEHAVIOUR_UNDECIDED], event,
                          .detail = text_of(rule->label.title)};

    reporter_raise(&detector->reporter, &match);
}

static void apply_rules(struct detector *detector, struct rules *rules, struct prefilter *prefilter)
{
    struct subject *subject = &rules->subject;
    const uint32_t *candidates;
    size_t count = prefilter_choose(prefilter, subject, &candidates);

    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = &rules->items[candidates[i]];

        subject->undecided = false;
        if (admits(rule, subject->event) && expression_holds(rule->condition, subject))
            report_match(detector, rule, subject);
        else if (subject->undecided)
            report_undecided(detector, rule, subject->event);
    }
}

void detector_feed(struct detector *detector, struct rules *rules, const struct event *event,
                   const struct lineage_process *process, struct event_sink findings)
{
    if (event->type == EVENT_FINDING || event->type == EVENT_SESSION_END ||
        event_bool(event, FIELD_SETUP))
        return;
    detector->reporter.sink = findings;
    subject_begin(&rules->subject, event, process);
    if (rules->prefilters[event->type])
        apply_rules(detector, rules, rules->prefilters[event->type]);
    if (rules->built_in)
        behaviours_feed(&detector->behaviours, &rules->subject, &detector->reporter);
}
