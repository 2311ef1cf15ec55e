# The UCP C API. It has a prefix of its own, ucp/, so that it stands in for a system's UCX only when it is asked to.
UCP := ucx/capi
UCP_HEADERS := $(patsubst $(UCP)/%,build/ucp/%,$(wildcard $(UCP)/include/*/*/*.h))
UCP_MODULES := $(patsubst %,build/ucp/lib/pkgconfig/ucx-%.pc,cma ib rdmacm)
UCP_LINKS := build/ucp/lib/libucp.so build/ucp/lib/libucs.so

HEADERS += $(UCP_HEADERS)
LIBRARIES += $(UCP_LINKS:.so=.a) $(UCP_LINKS:=.0) build/ucp/lib/pkgconfig/ucx.pc $(UCP_MODULES)

.PHONY: install-ucp-links test-ucp bench-mpi

all: $(UCP_LINKS)

install: install-ucp-links

# A library looks for ucx.conf in the etc beside its own directory.
install-ucp-links: all
	mkdir -p "$(DESTDIR)$(PREFIX)/ucp/lib"
	cp -P --remove-destination $(UCP_LINKS) "$(DESTDIR)$(PREFIX)/ucp/lib"
	ln -sfn ../etc "$(DESTDIR)$(PREFIX)/ucp/etc"

test-ucp: all $(STAND_INS)
	$(CARGO) test --locked --workspace $(CARGO_FEATURES) --test ucp

bench-mpi: all
	bench/mpi build

build/ucp/include/%: $(UCP)/include/%
	@install -D -m 644 $< $@

# The linker takes from an archive only what is asked for, so this asks for all that the headers declare.
OPEN := (
UCP_CALLS = $(filter-out ucp_init ucp_dt_make_%,$(sort \
    $(shell grep -oh 'ucp_[a-z0-9_]*$(OPEN)' $(UCP)/include/ucp/api/*.h | tr -d '$(OPEN)')))

build/obj/libucp.o: build/obj/rust.stamp $(UCP)/exports.txt $(UCP_HEADERS)
	@$(call join-objects,$(addprefix -u ,$(UCP_CALLS)) $(RELEASE)/libucx_capi.a,$(UCP)/exports.txt)

build/obj/libucs.o: $(UCP)/c/ucs.c $(UCP_HEADERS)
	@mkdir -p $(@D)
	$(CC) -std=c11 -fPIC $(WARNINGS) -Ibuild/ucp/include $(CPPFLAGS) $(CFLAGS) -c $< -o $@

$(UCP_LINKS:.so=.a): build/ucp/lib/%.a: build/obj/%.o
	$(archive)

# libucp does not need libucs, so it can also be loaded beside the system's.
$(UCP_LINKS:=.0): build/ucp/lib/%.so.0: build/obj/%.o
	@mkdir -p $(@D)
	$(CC) -shared $(LDFLAGS) -o $@ $< -pthread -ldl -lm \
	    -Wl,-soname,$(@F),--gc-sections,-Bsymbolic-functions,-z,defs,-z,nodelete

$(UCP_LINKS): %: %.0
	@ln -sf $(<F) $@

build/ucp/lib/pkgconfig/ucx.pc: $(UCP)/ucx.pc.in Cargo.toml
	@mkdir -p $(@D)
	@sed 's/@VERSION@/$(VERSION)/' $< > $@

$(UCP_MODULES): $(UCP)/module.pc.in
	@mkdir -p $(@D)
	@sed 's/@NAME@/$(basename $(@F))/' $< > $@
