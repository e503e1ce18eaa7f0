/* Any rule file: no fault, and the prefilter passes every rule that holds. */
#include <stdlib.h>

#include "collector/detect/detect.h"
#include "collector/detect/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_prefilter(struct rules *rules, const struct event *event)
{
    const uint32_t *candidates;

    subject_begin(&rules->subject, event, NULL);
    size_t count = prefilter_choose(rules->prefilters[event->type], &rules->subject, &candidates);

    for (size_t i = 0, next = 0; i < rules->count; i++) {
        bool chosen = next < count && candidates[next] == i;

        next += chosen;
        if (rules->items[i].types[event->type] &&
            expression_holds(rules->items[i].condition, &rules->subject) && !chosen)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text source = {(const char *)data, size};
    struct rules *rules = rules_new(false);
    /* The file is the command too, so that the rules' literals occur in it. */
    struct value argument = value_text(source);
    struct event event;

    rules_add_text(rules, "fuzz.yml", source, NULL, NULL);
    event_init(&event, EVENT_PROCESS_EXEC, 0);
    event.process = (struct process){.id = 1, .exe = TEXT("/usr/bin/curl")};
    event_set(&event, FIELD_ARGV, value_list(&argument, 1));
    if (rules->prefilters[event.type])
        check_prefilter(rules, &event);
    rules_free(rules);
    return 0;
}
