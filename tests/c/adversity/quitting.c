/* Rank 1 ends the job while rank 0 polls. With an argument, both end it. */
#include "../gasnet/client.h"

int main(int argc, char **argv) {
    (void)argv;
    start(0, NULL, 0);
    while (me == 0 && argc == 1) gasnet_AMPoll();
    gasnet_exit(3);
}
