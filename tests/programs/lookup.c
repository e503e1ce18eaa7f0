/* Resolves names through the C library. */
#include <err.h>
#include <netdb.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        struct addrinfo *found;
        int failure =
            getaddrinfo(argv[i], NULL, &(struct addrinfo){.ai_family = AF_UNSPEC}, &found);

        if (failure)
            errx(1, "%s: %s", argv[i], gai_strerror(failure));
        freeaddrinfo(found);
    }
    return 0;
}
