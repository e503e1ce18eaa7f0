/* A rule's logic, compiled: a tree whose leaves each test one source against one value. */
#pragma once

#include "collector/base/regex.h"
#include "collector/detect/subject.h"
#include "collector/detect/wildcard.h"

enum expression_kind {
    EXPRESSION_ALL,
    EXPRESSION_ANY,
    EXPRESSION_NOT,
    /* Each of these holds if some text of its operand passes. */
    EXPRESSION_EXISTS,
    EXPRESSION_WILDCARD,
    EXPRESSION_REGEX,
    EXPRESSION_NETWORK,
    EXPRESSION_NUMBER,
    EXPRESSION_SAME_AS,
};

enum ordering {
    ORDER_LESS = 1,
    ORDER_EQUAL = 2,
    ORDER_GREATER = 4
};

struct expression {
    enum expression_kind kind;
    struct operand operand;
    bool cased;
    union {
        struct {
            const struct expression **children;
            size_t count;
        };
        struct wildcard wildcard;
        struct regex *regex;
        struct network network;
        struct {
            double number;
            unsigned orderings; /* of the text to `number`, that pass */
        };
        struct operand other;
    };
};

/* An ALL or ANY with room for `capacity` children, which expression_add appends. */
struct expression *expression_group(enum expression_kind kind, size_t capacity,
                                    struct arena *arena);
void expression_add(struct expression *group, const struct expression *child);
const struct expression *expression_not(const struct expression *child, struct arena *arena);

/* ADDRESS or ADDRESS/BITS, of either family. */
bool network_parse(struct text text, struct network *network);
bool number_parse(struct text text, double *number);

bool expression_holds(const struct expression *expression, struct subject *subject);
