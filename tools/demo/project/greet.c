#include <stdio.h>

int main(void)
{
    puts("Helo, world");
    return 0;
}
