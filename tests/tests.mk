# Tests, the simulator, the demo and the linters. docs/testing.md says what each target covers.
PYTHON ?= /usr/bin/python3
PYTEST = BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)
SIMULATE = BUILD=$(BUILD) tools/simulator/simulate --driver-only
NEED = tests/need

# The tests' simulator is the shipped one, with a driver that also has quirks and takes faults.
SIM = $(BUILD)/simulator
for_tests = $(patsubst %,$(BUILD)/obj/for-tests/%.o,$(1) tests/simulator/quirks.c) $(SIM_BASE) \
	$(SIM_PROFILES)
SIM_DRIVER = $(call for_tests,$(SIM_DRIVER_SOURCES))
SIM_LOOKUP = $(filter %/lookup.c.o,$(SIM_DRIVER))
SIM_COPIED = $(addprefix $(SIM)/,$(filter-out libcuda.so.1 libnvidia-ml.so.1,$(SIM_FILES)))
SIMULATOR = $(SIM_COPIED) $(addprefix $(SIM)/,libcuda.so.1 libnvidia-ml.so.1 \
	libcudart.so.13 libcudart.so.12 libcudart.so.11.0 \
	old/libcuda.so.1 future/libcuda.so.1 forwarding/libcuda.so.1 forwarding/libcuda.so.1.1)

$(BUILD)/obj/for-tests/%.o: % Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(SIM_FLAGS) -DCUDASIM_FOR_TESTS -c $< -o $@

$(SIM)/libcuda.so.1 $(SIM)/forwarding/libcuda.so.1.1: $(SIM_DRIVER)
	$(SHARED) $^ $(SIM_INIH) $(SIM_LIBRARIES)
# It reads more arguments than it was given, which a sanitizer would not let pass.
$(SIM)/forwarding/libcuda.so.1: tests/simulator/forwarder.c $(SIM_LOOKUP)
	$(SHARED) -fno-sanitize=all $<
$(SIM)/old/libcuda.so.1: $(SIM_DRIVER)
	$(SHARED) $^ -Wl,--version-script=tests/simulator/old.map $(SIM_INIH) $(SIM_LIBRARIES)
$(SIM)/future/libcuda.so.1: $(filter-out $(SIM_LOOKUP),$(SIM_DRIVER)) tools/simulator/driver/lookup.c \
		| $(SIM_LOOKUP)
	$(SHARED) -DFUTURE -DCUDASIM_FOR_TESTS $^ $(SIM_INIH) $(SIM_LIBRARIES)
$(SIM)/libnvidia-ml.so.1: $(call for_tests,$(SIM_NVML_SOURCES))
	$(SHARED) $^ $(SIM_INIH) $(SIM_LIBRARIES)

$(SIM_COPIED): $(SIM)/%: $(SIMULATOR_HOME)/%
	@mkdir -p $(@D)
	cp --remove-destination $< $@

# For a program that opens the runtime on a machine with no toolkit, as `doctor` does.
$(SIM)/libcudart.so.%: $(addprefix $(SIM)/,$(SIM_RUNTIMES))
	ln -sf libcudasim-runtime-$(basename $*).so $@

$(BUILD)/tests/conformance: $(call objects,tests/conformance/*.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -ldl -lpthread

UNITS = $(patsubst tests/unit/%.c,$(BUILD)/tests/unit_%,$(wildcard tests/unit/*.c))
$(BUILD)/tests/unit_%: $(BUILD)/obj/tests/unit/%.c.o $(BUILD)/tests/libunit.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka $(COMMAND_LIBRARIES)

# A unit test takes what it calls from here. Code that replaces other libraries' functions is left out.
$(BUILD)/tests/libunit.a: $(filter-out %/main.c.o $(call objects,preload/interpose/* preload/frameworks/*), \
		$(sort $(LIBRARY_OBJECTS) $(COMMAND_OBJECTS)))
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $^

include tests/e2e/programs/programs.mk

.PHONY: simulator units test-programs demo test test-full test-gpu gpu-kit lint format
.SECONDARY:
simulator: $(SIMULATOR)
units: $(UNITS)
test-programs: all simulator $(BUILD)/tests/conformance $(PROGRAMS)
JOBS = $(if $(findstring -j,$(MAKEFLAGS)),,-j$(shell nproc))

demo:
	@$(NEED) build
	@$(MAKE) -s $(JOBS) all simulator
	@BUILD=$(BUILD) PYTHON=$(PYTHON) examples/demo.sh

test:
	@$(NEED) build test
	@$(MAKE) -s $(JOBS) test-programs $(UNITS)
	@for unit in $(UNITS); do $$unit || exit; done
	$(SIMULATE) $(BUILD)/tests/conformance
	$(PYTEST) -n 2 tests/e2e

ON_FRAMEWORKS = $(addprefix tests/full/,programs frameworks casebook driver)

# The schedulers' tests and CPython's mostly wait, so two other groups run beside them. The
# frameworks are fetched meanwhile.
WAITING = tests/full/schedulers tests/full/install/test_bystanders.py
.PHONY: full-waiting full-packages full-checkers
full-waiting:
	$(PYTEST) $(WAITING)
full-packages:
	$(PYTEST) tests/full $(addprefix --ignore ,$(ON_FRAMEWORKS) $(WAITING))
full-checkers:
	@$(MAKE) -s test-sanitizers
	@$(MAKE) -s test-fuzz

test-full:
	@$(NEED) build test full
	@$(MAKE) -s $(JOBS) test-programs
	$(if $(PYTEST_FLAGS),,nice $(PYTHON) tests/support/outside.py >/dev/null &)
	@$(MAKE) -j4 --output-sync=recurse full-waiting full-packages full-checkers
	$(PYTEST) -n 2 $(ON_FRAMEWORKS)

# A kit is used as it is, since the machine that it was carried to may be unable to build.
test-gpu:
	@test -d $(BUILD)/kit || $(MAKE) -s gpu-kit
	BUILD=$(BUILD) tests/support/on-gpu $(PYTEST_FLAGS)

gpu-kit:
	@$(NEED) build test
	@$(MAKE) -s $(JOBS) test-programs
	BUILD=$(BUILD) $(PYTHON) tests/support/make_gpu_kit.py

.PHONY: soak soak-lint soak-long-job soak-casebook soak-busy soak-cluster
soak: soak-lint soak-long-job soak-casebook soak-busy soak-cluster
soak-lint:
	$(MAKE) lint SOAK=1

soak-cluster:
	@$(NEED) build test full
	@$(MAKE) -s $(JOBS) test-programs
	SOAK=1 $(PYTEST) tests/full/frameworks/test_headroom.py tests/full/schedulers

soak-casebook:
	@$(NEED) build test full
	@$(MAKE) -s $(JOBS) test-programs
	SOAK=1 $(PYTEST) -n 2 tests/full/casebook tests/full/programs

soak-busy:
	@$(NEED) build test full
	@$(MAKE) -s $(JOBS) test-programs
	PATIENCE=10 $(PYTEST) --busy-loops=8 -n 8 tests/full/casebook -k verdict_is_right

soak-long-job:
	@$(NEED) build test
	@$(MAKE) -s $(JOBS) test-programs
	EVENTS=1000000000 SEEDS=40 BUSY_LOOPS=4 $(PYTEST) tests/e2e/test_folding.py tests/e2e/test_collector.py

lint format:
	@$(NEED) build test lint
	tests/support/lint $@ $(INCLUDES)
