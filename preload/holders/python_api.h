/* The few functions of Python's C interface that a walk needs, found at run time. */
#ifndef VRAMCAP_PYTHON_API_H
#define VRAMCAP_PYTHON_API_H

#include <stdbool.h>

#define PYTHON_API(ROW)                                                                            \
    ROW(int, Py_IsInitialized, void)                                                               \
    ROW(int, Py_AddPendingCall, int (*)(void *), void *)                                           \
    ROW(int, PyGILState_Check, void)                                                               \
    ROW(int, PyGILState_Ensure, void)                                                              \
    ROW(void, PyGILState_Release, int)                                                             \
    ROW(void, PyErr_Clear, void)                                                                   \
    ROW(void, Py_DecRef, void *)                                                                   \
    ROW(void *, Py_BuildValue, const char *, ...)                                                  \
    ROW(void *, PySys_GetObject, const char *)                                                     \
    ROW(void *, PyDict_GetItemString, void *, const char *)                                        \
    ROW(int, PyDict_SetItem, void *, void *, void *)                                               \
    ROW(void *, PyUnicode_DecodeFSDefault, const char *)                                           \
    ROW(void *, PyObject_CallMethod, void *, const char *, const char *, ...)                      \
    ROW(void *, PyCFunction_NewEx, void *, void *, void *)                                         \
    ROW(void *, PyImport_ImportModule, const char *)                                               \
    ROW(void *, PyMemoryView_FromMemory, char *, long, int)                                        \
    ROW(void, PyEval_SetTrace, void *, void *)                                                     \
    ROW(void, PyEval_SetProfile, void *, void *)                                                   \
    ROW(void *, PyRun_StringFlags, const char *, int, void *, void *, void *)

#define PYTHON_API_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);

struct python_api {
    PYTHON_API(PYTHON_API_MEMBER)
};

/* PyMethodDef. */
struct python_method {
    const char *name;
    void *(*function)(void *self, void *nothing);
    int flags;
    const char *help;
};

enum {
    PYTHON_METHOD_NO_ARGUMENTS = 4,
    PYTHON_BUFFER_WRITE = 0x200,
    PYTHON_FILE_INPUT = 257,
};

#endif
