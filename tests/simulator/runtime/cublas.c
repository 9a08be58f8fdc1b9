/* A stand-in for cuBLAS and cuBLASLt, whose real builds carry a private copy of the runtime. It
 * accepts matrix products and computes nothing. Preloaded, it serves PyTorch by coming first, and
 * TensorFlow by having the name that it asks for. */
#include "core/base/util.h"

#define DEFINE(name, parameters, ...)                                                              \
    EXPORTED int name parameters;                                                                  \
    int name parameters                                                                            \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return 0;                                                                                  \
    }
#define ACCEPTED(name) DEFINE(name, (void), )
#define CREATES(name) DEFINE(name, (const void **handle), *handle = "")
#define ANSWERS(name, value) DEFINE(name, (void *handle, int *out), *out = (value))

CREATES(cublasCreate_v2)
CREATES(cublasLtCreate)
CREATES(cublasLtMatmulDescCreate)
CREATES(cublasLtMatmulPreferenceCreate)
CREATES(cublasLtMatrixLayoutCreate)
ANSWERS(cublasGetMathMode, 0)
ANSWERS(cublasGetPointerMode_v2, 0)
ANSWERS(cublasGetVersion_v2, 111103)
DEFINE(cublasLtMatmulAlgoGetHeuristic,
       (void *handle, void *product, void *a, void *b, void *c, void *d, void *preference, int room,
        void *results, int *count),
       *count = 1)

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
