/* Shared by the programs in which ranks 0 and 1 play ping-pong. The other ranks first talk to both, so that
 * they have connections, and then stay idle: in a barrier, or with the argument "asleep" outside the library.
 * */
#ifndef BENCH_IDLE_H
#define BENCH_IDLE_H
#include <unistd.h>

#include "timing.h"

#define ACTIVE 2
/* Until the others are idle: they have stopped yielding, and compared their calls, which they do after 0.1 s. */
#define SETTLING_US 300000
#define NAP_US 250000

static inline int idles_asleep(int argc, char **argv) { return argc > 1 && strcmp(argv[1], "asleep") == 0; }
#endif
