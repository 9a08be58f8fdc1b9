/* Included in every file of the product when it is built for fuzzing. It gathers the variables in
 * two sections, which rig.c restores after each input. */
#pragma clang section bss = "product_bss" data = "product_data"
