#include "collector/base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <errno.h>
#include <pcre2.h>
#include <stdlib.h>

#include "collector/base/memory.h"

enum {
    BACKTRACKING_KIB = 1024
};

struct regex {
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack; /* made when PCRE2's small default first proves too small */
    uint32_t match_options;
    bool refers_back;
    int64_t steps;
    size_t position;
};

/* PCRE2 calls this before each item of the expression. A step is an item, or a byte passed over. */
static int charge(pcre2_callout_block *block, void *context)
{
    struct regex *regex = context;
    size_t position = block->current_position;

    regex->steps -= 1 + (int64_t)(position > regex->position ? position - regex->position : 0);
    /* A back reference that fails has compared bytes without moving. */
    if (regex->refers_back && position > block->start_match)
        regex->steps -= (int64_t)(position - block->start_match) / 16;
    regex->position = position;
    return regex->steps < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

int regex_new(const char *expression, unsigned flags, struct regex **regex, struct error *error)
{
    /* In UTF mode a subject that is not UTF-8 would be an error. */
    uint32_t options = PCRE2_AUTO_CALLOUT | PCRE2_USE_OFFSET_LIMIT | PCRE2_NEVER_UTF |
                       (flags & REGEX_IGNORE_CASE ? PCRE2_CASELESS : 0) |
                       (flags & REGEX_MULTILINE ? PCRE2_MULTILINE : 0) |
                       (flags & REGEX_DOT_ALL ? PCRE2_DOTALL : 0);
    int failure;
    size_t offset;
    uint32_t references;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, options,
                                     &failure, &offset, NULL);

    *regex = NULL;
    if (!code) {
        PCRE2_UCHAR cause[160];

        pcre2_get_error_message(failure, cause, sizeof(cause));
        return error_set(error, EINVAL, "%s, at character %zu", (const char *)cause, offset);
    }
    struct regex *made = memory_zeroed(1, sizeof(*made));

    made->code = code;
    made->match = pcre2_match_data_create_from_pattern(code, NULL);
    made->context = pcre2_match_context_create(NULL);
    if (!made->match || !made->context) {
        regex_free(made);
        return error_set(error, ENOMEM, "out of memory");
    }
    /* Where executable memory is forbidden this fails, and PCRE2 interprets instead. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    pcre2_pattern_info(code, PCRE2_INFO_BACKREFMAX, &references);
    pcre2_set_callout(made->context, charge, made);
    pcre2_set_heap_limit(made->context, BACKTRACKING_KIB);
    made->refers_back = references > 0;
    made->match_options = flags & REGEX_NOT_EMPTY ? PCRE2_NOTEMPTY : 0;
    *regex = made;
    return 0;
}

void regex_free(struct regex *regex)
{
    if (!regex)
        return;
    pcre2_jit_stack_free(regex->stack);
    pcre2_match_context_free(regex->context);
    pcre2_match_data_free(regex->match);
    pcre2_code_free(regex->code);
    free(regex);
}

static int run(struct regex *regex, const struct regex_search *search)
{
    const char *bytes = search->subject.length ? search->subject.data : "";

    regex->position = search->from;
    return pcre2_match(regex->code, (PCRE2_SPTR)bytes, search->subject.length, search->from,
                       regex->match_options, regex->match, regex->context);
}

enum regex_result regex_find(struct regex *regex, struct regex_search *search)
{
    regex->steps = search->steps;
    pcre2_set_offset_limit(regex->context, search->last_start);
    int result = run(regex, search);

    if (result == PCRE2_ERROR_JIT_STACKLIMIT && !regex->stack) {
        regex->stack = pcre2_jit_stack_create(32 << 10, BACKTRACKING_KIB << 10, NULL);
        pcre2_jit_stack_assign(regex->context, NULL, regex->stack);
        result = run(regex, search);
    }
    search->steps = regex->steps > 0 ? regex->steps : 0;
    if (result >= 0)
        return REGEX_FOUND;
    return result == PCRE2_ERROR_NOMATCH ? REGEX_ABSENT : REGEX_UNDECIDED;
}

struct text regex_match(const struct regex *regex, struct text subject, const char *group)
{
    const size_t *bounds = pcre2_get_ovector_pointer(regex->match);
    int number = group ? pcre2_substring_number_from_name(regex->code, (PCRE2_SPTR)group) : 0;

    if (number > 0 && bounds[2 * (size_t)number] != PCRE2_UNSET)
        bounds += 2 * (size_t)number;
    return (struct text){subject.data + bounds[0],
                         bounds[1] > bounds[0] ? bounds[1] - bounds[0] : 0};
}
