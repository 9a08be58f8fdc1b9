/* The calling thread's Python frames. It only reads: it never takes the GIL or changes a reference
 * count, and relies on a thread's own frames staying put while the thread is in a C call. */
#ifndef VRAMCAP_PYTHON_H
#define VRAMCAP_PYTHON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A cursor over the frames, innermost first. */
struct python_frame {
    const char *next;
    const char *code;
    int offset; /* of the current instruction */
};

/* Looks for an interpreter. It calls the dynamic loader, so hold no lock. */
void python_attach(void);

/* An address in the interpreter's own code, or 0 if there is none that we can read. */
uintptr_t python_address(void);

bool python_is_free_threaded(void);

bool python_first(struct python_frame *frame);
bool python_next(struct python_frame *frame);

/* Equal for frames at the same place in the same source. A code object's address alone would not
 * do, since a freed one's is used again. */
uint64_t python_fingerprint(const struct python_frame *frame);

/* Of the `most` innermost frames. It is 0 only if there are none. */
uint64_t python_hash(int most);

int python_line(const struct python_frame *frame);
void python_file(const struct python_frame *frame, char *out, size_t room);
void python_function(const struct python_frame *frame, char *out, size_t room);

/* The function with its class. False if it has none, or this Python does not say. */
bool python_full_name(const struct python_frame *frame, char *out, size_t room);

/* "train.py:41", for the innermost frame in the user's own code. False if there is none. */
bool python_user_line(char *out, size_t room);

#endif
