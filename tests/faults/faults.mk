# Seeded faults, and the suites under sanitizers. docs/reliability.md says what they cover.
FAULT_PROGRAMS = $(addprefix $(P)/,counter survivor racer libsaboteur.so)

$(FAULT_PROGRAMS): $(FROM)/job.h | $(SIM)/libcuda.so.1 $(BUILD)/tests/conformance
$(P)/counter $(P)/racer: $(P)/%: tests/faults/programs/%.c
	$(CC) $(PROGRAM_FLAGS) -o $@ $< $(LINK_CUDA) -Wl,-z,now
$(P)/survivor: tests/faults/programs/survivor.c $(FROM)/stress_calls.c $(FROM)/stress.h
	$(CC) $(PROGRAM_FLAGS) -o $@ $(filter %.c,$^) $(LINK_CUDA)
$(P)/libsaboteur.so: tests/faults/programs/saboteur.c
	$(CC) $(PROGRAM_FLAGS) -shared -fPIC -o $@ $< -ldl

.PHONY: test-faults soak
test-programs: $(FAULT_PROGRAMS)

test-faults:
	@$(NEED) build test util-linux valgrind libdebuginfod1
	@$(MAKE) -s $(JOBS) test-programs
	$(PYTEST) tests/faults

soak:
	SOAK=1 $(MAKE) test-faults
