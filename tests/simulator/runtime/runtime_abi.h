/* The slice of the CUDA runtime's ABI that the stand-in fills in. These fields lie at the same
 * offsets in CUDA 11 and 12; tests/full/driver/test_abi.py checks them. */
#ifndef CUDASIM_RUNTIME_ABI_H
#define CUDASIM_RUNTIME_ABI_H

#include <stddef.h>

typedef struct {
    char name[256];
    char uuid[16];
    char unused1[16];
    size_t totalGlobalMem;
    size_t sharedMemPerBlock;
    int regsPerBlock;
    int warpSize;
    size_t memPitch;
    int maxThreadsPerBlock;
    int maxThreadsDim[3];
    int maxGridSize[3];
    int clockRate;
    size_t totalConstMem;
    int major;
    int minor;
    size_t textureAlignment;
    char unused2[12];
    int multiProcessorCount;
    char unused3[192];
    int pciBusID;
    char unused4[16];
    int unifiedAddressing;
    char unused5[16];
    int maxThreadsPerMultiProcessor;
    char unused6[12];
    size_t sharedMemPerMultiprocessor;
    int regsPerMultiprocessor;
    char unused7[44];
    size_t sharedMemPerBlockOptin;
    char unused8[24];
} cudaDeviceProp;

typedef struct {
    int type; /* 0 for memory that CUDA does not know, 1 for the host's, 2 for a device's */
    int device;
    void *devicePointer;
    void *hostPointer;
} cudaPointerAttributes;

typedef struct {
    char unused1[24];
    int maxThreadsPerBlock;
    int numRegs;
    int ptxVersion;
    int binaryVersion;
    char unused2[12];
} cudaFuncAttributes;

#endif
