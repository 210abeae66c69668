"""What the CPU and the OpenMP runtime offer. Built without instruction-set flags."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") \\
                        && HAS("avx512dq") && HAS("avx512vl"))

    #ifdef _OPENMP
    #include <omp.h>
    #ifdef KMP_VERSION_MAJOR
    #define OPENMP_RUNTIME "libomp"
    #else
    #define OPENMP_RUNTIME "libgomp"
    #endif
    #else
    #define OPENMP_RUNTIME "none"
    #define omp_get_max_threads() 1
    #define omp_get_num_procs() 1
    #define omp_pause_resource_all(kind) 0
    #endif
    """
    bint HAS_AVX2
    bint HAS_AVX512
    const char* OPENMP_RUNTIME
    int omp_get_max_threads()
    int omp_get_num_procs()
    int omp_pause_soft
    int omp_pause_resource_all(int kind)

openmp = OPENMP_RUNTIME.decode()


def instruction_sets():
    """The builds that this CPU can run, slowest first."""
    return ["baseline"] + ["avx2"] * bool(HAS_AVX2) + ["avx512"] * bool(HAS_AVX512)


def max_threads():
    """The thread count that OMP_NUM_THREADS, threadpoolctl and the affinity mask allow."""
    return min(omp_get_max_threads(), omp_get_num_procs())


def release_threads():
    """End the calling thread's idle workers; the next parallel loop starts new ones."""
    omp_pause_resource_all(omp_pause_soft)
