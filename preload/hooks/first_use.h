/* Hooks for calls that may load code or grow local memory the first time that they meet a kernel
 * or a symbol. Later calls cost one look-up, with no lock. */
#ifndef VRAMCAP_FIRST_USE_H
#define VRAMCAP_FIRST_USE_H

/* The handle of a module or a library may be reused from now on, and so may its kernels'. */
void first_use_forget(const void *handle);

/* Each kernel's next use is measured, though never refused. */
void first_use_measure_again(void);

#endif
