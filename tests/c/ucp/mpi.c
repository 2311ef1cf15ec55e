/* An MPI program, for an MPI library that is built on UCP. Each rank that gets to the end prints "ok". */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                          \
    do {                                                                                          \
        if (!(condition)) {                                                                       \
            fprintf(stderr, "%s:%d: %s: not so: %s\n", __FILE__, __LINE__, __func__, #condition); \
            MPI_Abort(MPI_COMM_WORLD, 1);                                                         \
        }                                                                                         \
    } while (0)

#define WORLD MPI_COMM_WORLD

/* The test looks for RING_MESSAGES in the library's own counts. */
enum { MOST = 300000, RING_MESSAGES = 5000, BURST = 500 };
static const int counts[] = {0, 1, 13, 600, 9000, MOST};
static int me, ranks, next, previous, out[2 * MOST], in[2 * MOST];

static int value(int rank, int at) { return rank * 1000003 + at; }

static void prepare(int count) {
    for (int at = 0; at < count; at++) out[at] = value(me, at), in[at] = -1;
}

static void check_from(int rank, int count) {
    for (int at = 0; at < count; at++) CHECK(in[at] == value(rank, at));
}

static int count_in(MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    return count;
}

static void wildcards_and_probes(int count) {
    MPI_Request request;
    MPI_Status status;
    MPI_Message message;
    prepare(count);
    MPI_Sendrecv(out, count, MPI_INT, next, 1, in, MOST, MPI_INT, previous, MPI_ANY_TAG, WORLD, &status);
    CHECK(count_in(&status) == count && status.MPI_TAG == 1);
    check_from(previous, count);

    prepare(count);
    MPI_Issend(out, count, MPI_INT, next, 2, WORLD, &request);
    MPI_Probe(MPI_ANY_SOURCE, 2, WORLD, &status);
    CHECK(status.MPI_SOURCE == previous && count_in(&status) == count);
    MPI_Mprobe(previous, 2, WORLD, &message, &status);
    MPI_Mrecv(in, count, MPI_INT, &message, &status);
    MPI_Wait(&request, &status);
    check_from(previous, count);

    prepare(count);
    if (me > 0) MPI_Send(out, count, MPI_INT, 0, 100 + me, WORLD);
    int senders = 0;
    for (int turn = 1; turn < ranks && me == 0; turn++) {
        MPI_Recv(in, MOST, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_TAG == 100 + status.MPI_SOURCE && count_in(&status) == count);
        check_from(status.MPI_SOURCE, count);
        senders |= 1 << status.MPI_SOURCE;
    }
    CHECK(me > 0 || senders == (1 << ranks) - 2);
    MPI_Barrier(WORLD);
}

static void derived_datatypes(int count) {
    MPI_Datatype every_other;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    prepare(2 * count);
    MPI_Sendrecv(out, 1, every_other, next, 3, in, count, MPI_INT, previous, 3, WORLD, statuses);
    for (int at = 0; at < count; at++) CHECK(in[at] == value(previous, 2 * at));

    prepare(2 * count);
    MPI_Irecv(in, 1, every_other, previous, 4, WORLD, &requests[0]);
    MPI_Isend(out, count, MPI_INT, next, 4, WORLD, &requests[1]);
    MPI_Type_free(&every_other);
    MPI_Waitall(2, requests, statuses);
    for (int at = 0; at < 2 * count; at++) CHECK(in[at] == (at % 2 ? -1 : value(previous, at / 2)));
}

static void bursts_cancellation_and_truncation(void) {
    static MPI_Request requests[2 * BURST];
    static MPI_Status statuses[2 * BURST];
    for (int done = 0; done < RING_MESSAGES; done += BURST) {
        prepare(BURST);
        for (int at = 0; at < BURST; at++) MPI_Isend(&out[at], 1, MPI_INT, next, 5, WORLD, &requests[at]);
        for (int at = 0; at < BURST; at++)
            MPI_Irecv(&in[at], 1, MPI_INT, previous, 5, WORLD, &requests[BURST + at]);
        MPI_Waitall(2 * BURST, requests, statuses);
        check_from(previous, BURST);
    }

    int outcome;
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 6, WORLD, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, statuses);
    MPI_Test_cancelled(statuses, &outcome);
    CHECK(outcome);

    MPI_Comm lenient;
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    MPI_Isend(out, 2, MPI_INT, next, 7, lenient, requests);
    MPI_Error_class(MPI_Recv(in, 1, MPI_INT, previous, 7, lenient, statuses), &outcome);
    CHECK(outcome == MPI_ERR_TRUNCATE);
    MPI_Wait(requests, statuses);
    MPI_Comm_free(&lenient);
}

static void collectives(int count) {
    int share = count / ranks, sum_of_ranks = ranks * (ranks - 1) / 2;
    prepare(count);
    MPI_Bcast(me == 1 ? out : in, count, MPI_INT, 1, WORLD);
    if (me != 1) check_from(1, count);
    MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, WORLD);
    for (int at = 0; at < count; at++) CHECK(in[at] == value(sum_of_ranks, ranks * at));
    MPI_Alltoall(out, share, MPI_INT, in, share, MPI_INT, WORLD);
    for (int at = 0; at < share * ranks; at++) CHECK(in[at] == value(at / share, me * share + at % share));

    MPI_Request request;
    MPI_Iallgather(out, share, MPI_INT, in, share, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int at = 0; at < share * ranks; at++) CHECK(in[at] == value(at / share, at % share));

    MPI_Comm half;
    MPI_Comm_split(WORLD, me % 2, me, &half);
    MPI_Scan(&me, in, 1, MPI_INT, MPI_MAX, half);
    CHECK(in[0] == me);
    MPI_Comm_free(&half);
}

static void window(int is_allocated) {
    int *base = is_allocated ? NULL : malloc(MOST * sizeof(int)), one = 1, before;
    MPI_Win win;
    if (is_allocated) MPI_Win_allocate(MOST * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &base, &win);
    if (!is_allocated) MPI_Win_create(base, MOST * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);

    prepare(MOST);
    MPI_Win_fence(0, win);
    MPI_Put(out, MOST, MPI_INT, next, 0, MOST, MPI_INT, win);
    MPI_Win_fence(0, win);
    for (int at = 0; at < MOST; at++) CHECK(base[at] == value(previous, at));
    MPI_Get(in, MOST, MPI_INT, next, 0, MOST, MPI_INT, win);
    MPI_Win_fence(0, win);
    check_from(me, MOST);

    MPI_Datatype every_other;
    MPI_Type_vector(MOST / 2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Accumulate(out, MOST / 2, MPI_INT, next, 0, 1, every_other, MPI_SUM, win);
    MPI_Win_fence(0, win);
    for (int at = 0; at < MOST; at++)
        CHECK(base[at] == value(previous, at) + (at % 2 ? 0 : value(previous, at / 2)));
    MPI_Type_free(&every_other);
    base[0] = base[1] = 0;
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);

    for (int turn = 0; turn < 20; turn++) {
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Rget(&before, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        before++;
        MPI_Put(&before, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < 20; turn++) {
        MPI_Fetch_and_op(&one, &before, MPI_INT, 0, 1, MPI_SUM, win);
        MPI_Win_flush(0, win);
    }
    MPI_Barrier(WORLD);
    MPI_Get(in, 2, MPI_INT, 0, 0, 2, MPI_INT, win);
    MPI_Win_unlock_all(win);
    CHECK(in[0] == 20 * ranks && in[1] == 20 * ranks);
    MPI_Win_free(&win);
    if (!is_allocated) free(base);
}

/* With an argument it only starts and ends. */
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me), MPI_Comm_size(WORLD, &ranks);
    next = (me + 1) % ranks, previous = (me + ranks - 1) % ranks;
    if (argc > 1) {
        if (me == 0) MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
        if (me == 1) MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        for (size_t turn = 0; turn < sizeof counts / sizeof *counts; turn++) {
            wildcards_and_probes(counts[turn]);
            derived_datatypes(counts[turn]);
            collectives(counts[turn]);
        }
        bursts_cancellation_and_truncation();
        window(0), window(1);
    }
    MPI_Finalize();
    fputs("ok\n", stdout);
    return 0;
}
