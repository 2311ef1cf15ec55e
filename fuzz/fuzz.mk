# libFuzzer on each parser, under AddressSanitizer. It needs a C++ compiler. The Makefile includes this.
FUZZ ?= frames addresses keys pmi configuration hosts rings handshakes control agents amounts
FUZZ_SECONDS ?= 300
FUZZ_TRIPLE = $(shell rustc --print host-tuple)
FUZZ_CARGO = --manifest-path fuzz/Cargo.toml --target-dir $(CARGO_TARGET_DIR)/fuzz
FUZZ_COVERAGE := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,\
    level=4 inline-8bit-counters pc-table trace-compares)

.PHONY: fuzz check-fuzz build/fuzz/fuzzer

# The libraries get the versions that the product is built with.
fuzz/Cargo.lock: Cargo.lock
	cp $< $@

# A stable compiler has the sanitizer too, but hides the option.
build/fuzz/fuzzer: fuzz/Cargo.lock
	RUSTC_BOOTSTRAP=1 RUSTFLAGS="--cfg fuzzing -Zsanitizer=address $(FUZZ_COVERAGE)" \
	    $(CARGO) build --release $(FUZZ_CARGO) --target $(FUZZ_TRIPLE)
	install -D $(CARGO_TARGET_DIR)/fuzz/$(FUZZ_TRIPLE)/release/culvert-fuzz $@

# A message may claim any length, and an allocation that fails is no fault.
fuzz: build/fuzz/fuzzer
	for name in $(FUZZ); do \
	    mkdir -p build/fuzz/$$name && \
	    ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=64 \
	    FUZZ_TARGET=$$name FUZZ_CORPUS=build/fuzz/$$name $< build/fuzz/$$name -max_total_time=$(FUZZ_SECONDS) \
	        -max_len=2000 -len_control=10 -timeout=10 -verbosity=0 -print_funcs=0 -print_final_stats=1 \
	        -artifact_prefix=build/fuzz/$$name- || exit; \
	done

check-fuzz: fuzz/Cargo.lock
	$(CARGO) fmt --check --manifest-path fuzz/Cargo.toml
	RUSTFLAGS="--cfg fuzzing" $(CARGO) clippy $(FUZZ_CARGO) -- -D warnings
