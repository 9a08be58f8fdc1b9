/* A stand-in for cuBLAS and cuBLASLt, whose real builds carry a private copy of the runtime. It
 * accepts matrix products and computes nothing. Preloaded, it serves PyTorch by coming first, and
 * TensorFlow by having the name that it asks for. */
#include "simulator/runtime/stand_in.h"

CREATES(cublasCreate_v2)
CREATES(cublasLtCreate)
CREATES(cublasLtMatmulPreferenceCreate)
ANSWERS(cublasGetMathMode, 0)
ANSWERS(cublasGetPointerMode_v2, 0)
ANSWERS(cublasGetVersion_v2, 111103)
DEFINE(cublasLtMatmulAlgoGetHeuristic,
       (void *handle, void *product, void *a, void *b, void *c, void *d, void *preference, int room,
        void *results, int *count),
       *count = 1)

/* XLA reads back the types that these were made with, so each handle is made of its own. */
DEFINE(cublasLtMatrixLayoutCreate, (uintptr_t * layout, unsigned type), *layout = type << 8 | 1)
DEFINE(cublasLtMatrixLayoutGetAttribute, (uintptr_t layout, int attribute, unsigned *out),
       *out = attribute == 0 ? (unsigned)layout >> 8 : 0)
DEFINE(cublasLtMatmulDescCreate, (uintptr_t * product, unsigned compute, unsigned scale),
       *product = scale << 16 | compute << 8 | 1)
DEFINE(cublasLtMatmulDescGetAttribute, (uintptr_t product, int attribute, unsigned *out),
       *out = attribute < 2 ? (product >> (8 + 8 * attribute)) & 0xff : 0)

ACCEPTED(cublasDestroy_v2)
ACCEPTED(cublasDgemmStridedBatched)
ACCEPTED(cublasDgemm_v2)
ACCEPTED(cublasDgemv_v2)
ACCEPTED(cublasDotEx)
ACCEPTED(cublasGemmEx)
ACCEPTED(cublasGemmStridedBatchedEx)
ACCEPTED(cublasLtDestroy)
ACCEPTED(cublasLtMatmul)
ACCEPTED(cublasLtMatmulDescDestroy)
ACCEPTED(cublasLtMatmulDescSetAttribute)
ACCEPTED(cublasLtMatmulPreferenceDestroy)
ACCEPTED(cublasLtMatmulPreferenceSetAttribute)
ACCEPTED(cublasLtMatrixLayoutDestroy)
ACCEPTED(cublasLtMatrixLayoutSetAttribute)
ACCEPTED(cublasSdot_v2)
ACCEPTED(cublasSetMathMode)
ACCEPTED(cublasSetPointerMode_v2)
ACCEPTED(cublasSetStream_v2)
ACCEPTED(cublasSetWorkspace_v2)
ACCEPTED(cublasSgemmEx)
ACCEPTED(cublasSgemmStridedBatched)
ACCEPTED(cublasSgemm_v2)
ACCEPTED(cublasSgemv_v2)

EXPORTED const char *cublasGetStatusString(int status);
const char *cublasGetStatusString(int status)
{
    return status ? "an error in the simulated cuBLAS" : "success";
}
