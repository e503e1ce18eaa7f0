/* What the name of a flag, variable, header or parameter says about its value. */
#pragma once

#include "collector/base/text.h"

enum secrecy {
    SECRECY_NONE,
    SECRECY_POSSIBLE,      /* KEY, SECRET_KEY_BASE: if the value looks like a secret */
    SECRECY_CERTAIN,       /* --password, GITHUB_TOKEN */
    SECRECY_AUTHORIZATION, /* certain, after a scheme such as Bearer */
    SECRECY_COOKIE,        /* certain, as a list of NAME=VALUE */
};

/* Takes any spelling: api_key, API-KEY, apiKey, --api.key. */
enum secrecy name_secrecy(struct text name);

/* Whether a value under a name of that secrecy is to be redacted. */
bool name_hides_value(enum secrecy secrecy, struct text value);

/* The same for a URL's query, where a value that could be a secret is one, whatever its name. */
bool name_hides_query_value(struct text name, struct text value);
