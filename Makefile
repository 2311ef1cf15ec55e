# `make` builds a tree in build/ that is laid out like an installed one.
PREFIX ?= /usr/local
CARGO ?= cargo
OBJCOPY ?= objcopy
CFLAGS ?= -O3 -g
PES ?= 4

CARGO_TARGET_DIR ?= target
RELEASE := $(CARGO_TARGET_DIR)/release
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME := libshmem.so.0
WARNINGS := -Wall -Wextra

CAPI := shmem/capi
SHMEM_HEADERS := $(patsubst $(CAPI)/%,build/%,$(wildcard $(CAPI)/include/*.h $(CAPI)/include/*/*.h))
HEADERS := $(SHMEM_HEADERS)
OBJECTS := $(patsubst $(CAPI)/c/%.c,build/obj/%.o,$(wildcard $(CAPI)/c/*.c))
RUST_PROGRAMS := build/bin/oshrun build/bin/ucx_info build/bin/ucx_perftest
PROGRAMS := build/bin/oshcc build/bin/oshc++ $(RUST_PROGRAMS)
LIBRARIES := build/lib/libshmem.a build/lib/$(SONAME) build/lib/pkgconfig/shmem.pc
LINKS := build/lib/libshmem.so
RUST_SOURCES := Cargo.toml Cargo.lock $(shell find ucx conduit shmem -name '*.rs' -o -name usage.txt -o -name Cargo.toml)

.PHONY: all run test compile-tests install clean
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

# One object in which only the interface is global, so that it cannot clash with other Rust libraries.
define join-objects
$(CC) -r -nostdlib -Wl,--force-group-allocation -o $@ $(1)
$(OBJCOPY) --remove-section='.llvm*' --wildcard --keep-global-symbols=$(2) $@
endef

define archive
@mkdir -p $(@D) && rm -f $@
$(AR) rcs $@ $^
endef

include conduit/capi/gasnet.mk
include tests/rdma/rdma.mk
include shmem/shmem.mk
include ucx/tests/gpu/gpu.mk
include conduit/mpi/mpi.mk
include tests/cluster/cluster.mk
include tests/adversity/adversity.mk
include tests/soak/soak.mk
include bench/bench.mk
include ucx/capi/ucp.mk
include fuzz/fuzz.mk
include tests/sanitizers/sanitizers.mk

all: $(PROGRAMS) $(HEADERS) $(LIBRARIES) $(LINKS)

run: all
	build/bin/oshcc -O2 examples/heat.c -o build/heat
	build/bin/oshrun -n $(PES) build/heat

# Each of the two builds is mostly one chain of crates, so they run side by side.
test:
	$(MAKE) -j2 all compile-tests
	$(CARGO) test --locked --workspace $(CARGO_FEATURES)

compile-tests:
	$(CARGO) test --locked --workspace $(CARGO_FEATURES) --no-run

install: all
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(PROGRAMS)
	for file in $(patsubst build/%,%,$(HEADERS) $(LIBRARIES)); do \
	    install -D -m 644 "build/$$file" "$(DESTDIR)$(PREFIX)/$$file" || exit; \
	done
	cp -P --remove-destination $(LINKS) "$(DESTDIR)$(PREFIX)/lib"
	mkdir -p "$(DESTDIR)$(PREFIX)/etc/ucx"

clean:
	rm -rf build
	$(CARGO) clean

# Cargo runs only when a source has changed, so that `sudo make install` needs no Rust.
build/obj/rust.stamp: $(RUST_SOURCES)
	$(CARGO) build --locked --release --workspace $(CARGO_FEATURES) --exclude culvert-tests --exclude culvert-examples
	@mkdir -p $(@D) && touch $@

build/obj/%.o: $(CAPI)/c/%.c $(CAPI)/c/internal.h $(SHMEM_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=c11 -fPIC -fwrapv $(WARNINGS) -Ibuild/include $(CPPFLAGS) $(CFLAGS) -c $< -o $@

build/include/%: $(CAPI)/include/%
	@install -D -m 644 $< $@

build/bin/oshcc build/bin/oshc++: $(CAPI)/bin/oshcc
	@install -D $< $@

$(RUST_PROGRAMS): build/obj/rust.stamp
	@install -D $(RELEASE)/$(@F) $@

build/obj/libshmem.o: build/obj/rust.stamp $(OBJECTS) $(CAPI)/exports.txt
	$(call join-objects,$(OBJECTS) $(RELEASE)/libshmem_capi.a,$(CAPI)/exports.txt)

build/lib/libshmem.a: build/obj/libshmem.o
	$(archive)

# The library's threads and exit handler outlast a dlclose, hence nodelete.
build/lib/$(SONAME): build/obj/libshmem.o
	@mkdir -p $(@D)
	$(CC) -shared $(LDFLAGS) -o $@ $< -pthread -ldl -lm -Wl,-soname,$(SONAME),--gc-sections,-z,defs,-z,nodelete

build/lib/libshmem.so: build/lib/$(SONAME)
	@ln -sf $(SONAME) $@

build/lib/pkgconfig/shmem.pc: $(CAPI)/shmem.pc.in Cargo.toml
	@mkdir -p $(@D)
	@sed 's/@VERSION@/$(VERSION)/' $< > $@
