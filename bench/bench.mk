# The benchmarks, which docs/performance.md describes. The Makefile includes this.
BENCH_PARTS := $(addprefix bench-,floor shmem programs crowding threads idle)
ANY_PEERS = $(if $(PEER),"$(PEER)") $(PEERS)

.PHONY: bench $(BENCH_PARTS) bench-sweep bench-gex bench-ucp bench-rails bench-protocols bench-startup test-counts

bench: all
	bench/all build $(ANY_PEERS) --parts "$(PARTS)"

$(BENCH_PARTS): bench-%: all
	bench/all build $(ANY_PEERS) --parts $*

bench-sweep: all
	bench/sweep build $(ANY_PEERS)

bench-gex: all
	bench/gex build "$(PEER)"

bench-ucp: all
	bench/ucp build $(PEERS)

bench-rails: all
	bench/rails build

bench-protocols: all
	bench/protocols build $(SIZES)

bench-startup: all
	bench/startup build "$(PEER)"

test-counts: all
	bench/counts build
