/* Ping-pong latency (half a round trip) and the time for each message of a stream, between two MPI ranks. */
#define _GNU_SOURCE
#include <mpi.h>

#include "timing.h"

enum { WINDOW = 64, LONGEST = 1024 };

static int me, length;
static char out[LONGEST], in[WINDOW][LONGEST];

static double agreed_since(double start) {
    double elapsed = now_ns() - start;
    MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return elapsed;
}

static double ping_pong(long rounds) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now_ns();
    for (long round = 0; round < rounds; round++) {
        if (me == 0) MPI_Send(out, length, MPI_CHAR, 1, 1, MPI_COMM_WORLD);
        MPI_Recv(in[0], length, MPI_CHAR, 1 - me, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (me == 1) MPI_Send(out, length, MPI_CHAR, 0, 1, MPI_COMM_WORLD);
    }
    return agreed_since(start);
}

/* Each window of messages is answered by one. */
static double stream(long windows) {
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now_ns();
    for (long window = 0; window < windows; window++) {
        for (int at = 0; at < WINDOW; at++) {
            if (me == 0) MPI_Isend(out, length, MPI_CHAR, 1, 2, MPI_COMM_WORLD, &requests[at]);
            if (me == 1) MPI_Irecv(in[at], length, MPI_CHAR, 0, 2, MPI_COMM_WORLD, &requests[at]);
        }
        MPI_Waitall(WINDOW, requests, statuses);
        if (me == 0) MPI_Recv(NULL, 0, MPI_CHAR, 1, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (me == 1) MPI_Send(NULL, 0, MPI_CHAR, 0, 3, MPI_COMM_WORLD);
    }
    return agreed_since(start);
}

static void measure(const char *name, double (*batch)(long), int messages) {
    char row[32], mark = (char)(length + messages);
    snprintf(row, sizeof row, "%s/%d", name, length);
    memset(out, mark, sizeof out);
    double ns = median_ns(batch) / messages;
    CHECK(me == 0 || filled_with(in[messages == WINDOW ? WINDOW - 1 : 0], mark, length));
    if (me == 0) print_row(row, ns);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    pin_rank(me, 2);
    const int lengths[] = {8, 128, LONGEST};
    for (size_t at = 0; at < sizeof lengths / sizeof *lengths; at++) {
        length = lengths[at];
        measure("mpi_latency", ping_pong, 2);
        measure("mpi_rate", stream, WINDOW);
    }
    MPI_Finalize();
    return 0;
}
