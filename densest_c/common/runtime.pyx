"""Which instruction sets the CPU supports, and control of the OpenMP runtime.

This module is built without instruction-set flags, because it runs before one is chosen.
"""

cdef extern from *:
    """
    #ifdef __x86_64__
    #include <cpuid.h>
    #define HAS_ALL(word, bits) (((word) & (bits)) == (bits))
    /* 0, 1 for x86-64-v3, or 2 for x86-64-v4. __builtin_cpu_supports would need a library
       that Clang does not link on Windows. */
    static int vector_level(void) {
        unsigned a, b, c, d, saved_registers;
        __get_cpuid(1, &a, &b, &c, &d);
        if (!HAS_ALL(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE)) return 0;
        __asm__("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
        if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
        if (!HAS_ALL(saved_registers, 0x06) || !HAS_ALL(b, bit_AVX2 | bit_BMI | bit_BMI2)) return 0;
        return 1 + (HAS_ALL(saved_registers, 0xe0) && HAS_ALL(
            b, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL));
    }
    #else
    #define vector_level() 0
    #endif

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
    #endif

    #if defined(_OPENMP) && !defined(KMP_VERSION_MAJOR) && !defined(_WIN32)
    #include <dlfcn.h>
    /* Not linked: another package may have loaded a libgomp.so.1 that is too old to have it. */
    #define find_pause() dlsym(RTLD_DEFAULT, "omp_pause_resource_all")
    #else
    #define find_pause() NULL
    #endif
    """
    int vector_level()
    const char* OPENMP_RUNTIME
    int omp_get_max_threads()
    int omp_get_num_procs()
    void* find_pause()

ctypedef int (*pause_t)(int kind) noexcept

cdef enum:
    OMP_PAUSE_SOFT = 1

cdef pause_t pause_resource_all = <pause_t>find_pause()

can_release_threads = pause_resource_all != NULL
openmp = OPENMP_RUNTIME.decode()


def instruction_sets():
    """The builds that this CPU can run, slowest first."""
    return ["baseline", "avx2", "avx512"][: 1 + vector_level()]


def max_threads():
    """The thread count that OMP_NUM_THREADS, threadpoolctl and the affinity mask allow."""
    return min(omp_get_max_threads(), omp_get_num_procs())


def release_threads():
    """End the calling thread's idle workers, if `can_release_threads`.

    The next parallel loop starts new ones.
    """
    if pause_resource_all:
        pause_resource_all(OMP_PAUSE_SOFT)
