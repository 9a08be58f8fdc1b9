/* JAX's GPU plugin exports no allocator, but all its work goes through one table of functions. */
#ifndef VRAMCAP_JAX_H
#define VRAMCAP_JAX_H

#define JAX_ENTRY "GetPjrtApi"

/* What dlsym should return in place of a plugin's JAX_ENTRY, or null to leave it alone. */
void *jax_swap(void *entry);

#endif
