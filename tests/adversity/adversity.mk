# Jobs that die, get stuck or are cramped. For more of the random ones: make test-deaths KILLS=1000 RUNS=2000
ADVERSITY_TESTS = $(CARGO) test --locked --workspace $(CARGO_FEATURES) --test adversity
# The tests look for shared memory that is left behind, so they must not see other programs'.
ALONE = unshare --map-root-user --mount --ipc sh -c 'mount -t tmpfs tmpfs /dev/shm && exec "$$@"' sh

.PHONY: test-adversity test-deaths
test-adversity: all
	$(ALONE) $(ADVERSITY_TESTS)

test-deaths: all
	$(ALONE) $(ADVERSITY_TESTS) deaths::
