#include "collector/base/ascii.h"

bool ascii_is_listed(struct text word, const char *list)
{
    char wanted[48];

    if (word.length == 0 || word.length >= sizeof(wanted))
        return false;
    for (size_t i = 0; i < word.length; i++) {
        if (word.data[i] == ' ' || word.data[i] == '\0')
            return false;
        wanted[i] = ascii_lower(word.data[i]);
    }
    wanted[word.length] = '\0';
    for (const char *found = list; (found = strstr(found, wanted)); found++) {
        if ((found == list || found[-1] == ' ') &&
            (found[word.length] == ' ' || found[word.length] == '\0'))
            return true;
    }
    return false;
}
