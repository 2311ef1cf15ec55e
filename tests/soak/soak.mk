# The seeded random program. The Makefile includes this.
SECONDS ?= 1200
SOAK_COMMON := $(filter-out %/openshmem.c %/gasnet.c,$(wildcard tests/soak/*.c))
SOAK_PROGRAMS := $(addprefix build/soak/,openshmem gasnet-seq gasnet-par)
SOAK_FLAGS := -O2 -g -Wall -Wextra -Werror -pthread

.PHONY: soak test-soak

soak: all $(SOAK_PROGRAMS)
	tests/soak/run build $(SECONDS) "$(SEED)" "$(CASES)"

test-soak: all $(SOAK_PROGRAMS)
	tests/soak/run build 40 "$(SEED)" "$(CASES)"

build/soak/openshmem: tests/soak/openshmem.c $(SOAK_COMMON) tests/soak/soak.h build/obj/libshmem.o | all
	@mkdir -p $(@D)
	build/bin/oshcc $(SOAK_FLAGS) $(filter %.c,$^) -o $@

build/soak/gasnet-%: tests/soak/gasnet.c $(SOAK_COMMON) tests/soak/soak.h build/lib/libgasnet-culvert.a | all
	@mkdir -p $(@D)
	$(CC) $(SOAK_FLAGS) $(filter %.c,$^) -o $@ \
	    $$(PKG_CONFIG_LIBDIR=build/lib/pkgconfig pkg-config --cflags --libs gasnet-ucx-$*)
