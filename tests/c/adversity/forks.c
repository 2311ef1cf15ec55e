/* Children come and go while puts are in flight. With an argument, PE 1 crashes and leaves a child behind. */
#include "../check.h"

#include <signal.h>
#include <sys/wait.h>

#define WORDS (1 << 18)

static long source[WORDS], target[WORDS], global = 1;

static int status_of_child(void (*body)(void)) {
    int status;
    pid_t child = fork();
    if (child == 0) body(), _exit(99);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* This runs shmem_finalize. */
static void overwrite_and_exit(void) { global = source[0] = -1, exit(5); }
static void exit_globally(void) { shmem_global_exit(6); }
static void enter_barrier(void) { shmem_barrier_all(); }
static void make_a_mistake(void) { shmem_long_p(&global, 1, -1); }

int main(int argc, char **argv) {
    (void)argv;
    char line[16];
    begin();
    atexit(shmem_finalize);
    if (argc > 1 && me == 1) fork() ? raise(SIGKILL) : pause();
    for (long round = 1; round <= 3; round++) {
        for (int index = 0; index < WORDS; index++) source[index] = round * index + me;
        shmem_barrier_all();
        shmem_long_put_nbi(target, source, WORDS, next);
        FILE *pipe = popen("echo child", "r");
        CHECK(fgets(line, sizeof line, pipe) && !strcmp(line, "child\n") && pclose(pipe) == 0);
        CHECK(WEXITSTATUS(system("exit 4")) == 4);
        CHECK(status_of_child(overwrite_and_exit) == 5 && status_of_child(exit_globally) == 6);
        if (me == 1 && round == 2)
            CHECK(status_of_child(enter_barrier) == 1 && status_of_child(make_a_mistake) == 1);
        shmem_barrier_all();
        for (int index = 0; index < WORDS; index++) CHECK(target[index] == round * index + previous);
        CHECK(shmem_long_g(&global, next) == 1);
    }
    puts("ok");
    return 0;
}
