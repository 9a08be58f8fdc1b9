# make bench [ONLY='pairs start'] [PEER=some.so]
BENCH = $(BUILD)/bench

.PHONY: bench
bench:
	@$(NEED) build heaptrack time
	@$(MAKE) -s $(JOBS) all simulator $(addprefix $(BENCH)/,pairs costs kernels starts libempty.so) \
		$(P)/libnetwork.so $(P)/libplugin_a.so
	@BUILD=$(BUILD) PYTHONPATH=tests/support $(PYTHON) tests/bench/bench.py $(ONLY)

$(BENCH)/libcuda.so.1: tests/bench/null_driver.c
	$(SHARED) $<
$(BENCH)/libempty.so:
	$(SHARED) -x c /dev/null
$(BENCH)/pairs $(BENCH)/costs: $(BENCH)/%: tests/bench/%.c $(BENCH)/libcuda.so.1
	$(COMPILE) -MF /dev/null -o $@ $^ -Wl,-rpath,'$$ORIGIN' -lpthread -ldl
$(BENCH)/starts: tests/bench/starts.c $(BENCH)/libempty.so
	$(COMPILE) -MF /dev/null -o $@ $<
$(BENCH)/kernels: tests/bench/kernels.c $(SIM)/libcuda.so.1
	@mkdir -p $(@D)
	$(COMPILE) -MF /dev/null -o $@ $^
