# Tests, the simulator, the demo and the linters. docs/testing.md says what each target covers.
PYTHON ?= /usr/bin/python3
PYTEST = BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)
SIMULATE = BUILD=$(BUILD) tests/simulator/simulate
NEED = tests/need

SIM = $(BUILD)/simulator
SIM_COMMON = $(call objects,tests/simulator/card.c tests/simulator/temper.c \
	preload/core/base/uuid.c preload/core/base/text.c)
SIM_DRIVER = $(SIM_COMMON) $(call objects,preload/core/base/table.c) \
	$(filter-out %/lookup.c.o,$(call objects,tests/simulator/driver/*.c))
SIM_LOOKUP = $(call objects,tests/simulator/driver/lookup.c)
SIMULATOR = $(addprefix $(SIM)/,libcuda.so.1 libnvidia-ml.so.1 \
	libcudart.so.13 libcudart.so.12 libcudart.so.11.0 libcublas.so.11 libcusolver.so.11 \
	jax/libcublas.so jax/libcublasLt.so jax/libcudnn.so libhost_pool.so \
	old/libcuda.so.1 future/libcuda.so.1 forwarding/libcuda.so.1 forwarding/libcuda.so.1.1)

# Like NVIDIA's, these libraries bind their own calls to themselves.
SHARED = mkdir -p $(@D) && $(COMPILE) $(SIM_FLAGS) $(LDFLAGS) -MF /dev/null -shared -o $@ \
	-Wl,-soname,$(@F),-Bsymbolic
SIM_FLAGS = -fvisibility=hidden -Wno-unused-parameter
$(BUILD)/obj/tests/simulator/%.o: COMPILE += $(SIM_FLAGS)

$(SIM)/libcuda.so.1 $(SIM)/forwarding/libcuda.so.1.1: $(SIM_DRIVER) $(SIM_LOOKUP)
	$(SHARED) $^
# It reads more arguments than it was given, which a sanitizer would not let pass.
$(SIM)/forwarding/libcuda.so.1: tests/simulator/forwarder.c $(SIM_LOOKUP)
	$(SHARED) -fno-sanitize=all $<
$(SIM)/old/libcuda.so.1: $(SIM_DRIVER) $(SIM_LOOKUP)
	$(SHARED) $^ -Wl,--version-script=tests/simulator/old.map
$(SIM)/future/libcuda.so.1: $(SIM_DRIVER) tests/simulator/driver/lookup.c | $(SIM_LOOKUP)
	$(SHARED) -DFUTURE $^
$(SIM)/libnvidia-ml.so.1: $(SIM_COMMON) $(call objects,tests/simulator/nvml.c)
	$(SHARED) $^
# TensorFlow also insists on loading cuSOLVER, and the real one cannot load beside our cuBLAS.
$(addprefix $(SIM)/,libcublas.so.11 libcusolver.so.11 jax/libcublas.so jax/libcublasLt.so): \
		$(call objects,tests/simulator/runtime/cublas.c)
	$(SHARED) $^
$(SIM)/jax/libcudnn.so: $(call objects,tests/simulator/runtime/cudnn.c)
	$(SHARED) $^
$(SIM)/libhost_pool.so: $(call objects,tests/simulator/runtime/host_pool.c)
	$(SHARED) $^
$(SIM)/libcudart.so.13: VERSION = 13000
$(SIM)/libcudart.so.12: VERSION = 12060
$(SIM)/libcudart.so.11.0: VERSION = 11080
$(SIM)/libcudart.so.%: tests/simulator/runtime/runtime.c $(wildcard tests/simulator/runtime/*.[hd]*) \
		$(call objects,preload/core/base/table.c)
	$(SHARED) -DRUNTIME_VERSION=$(VERSION) $(filter %.c %.o,$^) -Wl,--default-symver

$(BUILD)/tests/conformance: $(call objects,tests/conformance/*.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -ldl -lpthread

UNITS = $(patsubst tests/unit/%.c,$(BUILD)/tests/unit_%,$(wildcard tests/unit/*.c))
$(BUILD)/tests/unit_%: $(BUILD)/obj/tests/unit/%.c.o $(BUILD)/tests/libunit.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka $(COMMAND_LIBRARIES) -lgcc_eh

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

# The first tests leave a core idle, so the frameworks are fetched meanwhile.
test-full:
	@$(NEED) build test full
	@$(MAKE) -s $(JOBS) test-programs
	$(if $(PYTEST_FLAGS),,nice $(PYTHON) tests/support/outside.py >/dev/null &)
	$(PYTEST) tests/full --ignore tests/full/casebook --ignore tests/full/frameworks
	$(PYTEST) -n 2 tests/full/frameworks tests/full/casebook

# A kit is used as it is, since the machine that it was carried to may be unable to build.
test-gpu:
	@test -d $(BUILD)/kit || $(MAKE) -s gpu-kit
	BUILD=$(BUILD) tests/support/on-gpu $(PYTEST_FLAGS)

gpu-kit:
	@$(NEED) build test
	@$(MAKE) -s $(JOBS) test-programs
	BUILD=$(BUILD) $(PYTHON) tests/support/make_gpu_kit.py

.PHONY: soak-long-job soak-casebook
soak: soak-long-job soak-casebook
soak-casebook:
	@$(NEED) build test full
	@$(MAKE) -s $(JOBS) test-programs
	SOAK=1 $(PYTEST) -n 2 tests/full/casebook

soak-long-job:
	@$(NEED) build test
	@$(MAKE) -s $(JOBS) test-programs
	EVENTS=1000000000 SEEDS=40 $(PYTEST) tests/e2e/test_compaction.py

lint format:
	@$(NEED) build test lint
	tests/support/lint $@ $(INCLUDES)
