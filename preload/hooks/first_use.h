/* Hooks for calls that may load code or grow local memory the first time that they meet a kernel
 * or a symbol. Later calls cost one look-up, with no lock. */
#ifndef VRAMCAP_FIRST_USE_H
#define VRAMCAP_FIRST_USE_H

/* Handles may be reused from now on. */
void first_use_forget_all(void);

#endif
