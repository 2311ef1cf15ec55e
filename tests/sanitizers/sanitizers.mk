# The C examples under sanitizers, valgrind and another allocator. The Makefile includes this.
.PHONY: test-sanitizers
test-sanitizers: all
	tests/sanitizers/run build $(TOOLS)
