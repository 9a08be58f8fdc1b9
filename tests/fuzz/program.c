/* The start of a program that is about to be run. */
#include "core/base/program.h"

#include "fuzz/rig.h"

void fuzz(char *input, size_t size)
{
    rig_write("program", input, size);
    enum program_kind kind = program_kind("./program", true);
    REQUIRE(kind == PROGRAM_USUAL || text_starts(input, "#!") || text_starts(input + 1, "ELF"));
}
