/* The thread that looks after a CUDA process. It samples host memory and holds it to its limit,
 * unless a launcher does that. */
#ifndef VRAMCAP_WARDEN_H
#define VRAMCAP_WARDEN_H

/* Starts it, if there is anything to do. It also calls `chore`, unless that is null,
 * every period. */
void warden_start(void (*chore)(void));

/* Once the main thread has ended ours: starts it again if a limit depends on it. */
void warden_outlive_main(void);

#endif
