# Scratch memory, cut into parts by the same code that measures it.
#
# A loop has one function that `take`s its parts from a Workspace. The entry point calls it on
# `empty_workspace()`, which only adds up the sizes, and then allocates that much for each thread.
# A task calls it again on its thread's `workspace_at`, and gets real pointers.
#
# Parts start on cache lines. Under AddressSanitizer a forbidden gap follows each part, so an
# overrun into the next one is reported.
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free, malloc

from checks cimport check_at_least


cdef extern from * nogil:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define GAP_BYTES 64
    #define forbid_access(start, n_bytes) __asan_poison_memory_region(start, n_bytes)
    #else
    #define GAP_BYTES 0
    #define forbid_access(start, n_bytes) ((void)0)
    #endif
    """
    enum: GAP_BYTES
    void forbid_access(void* start, size_t n_bytes)


cdef enum:
    LINE_BYTES = 64  # in a cache line


cdef struct Workspace:
    uintptr_t start  # 0 while it is only measured
    Py_ssize_t n_bytes  # taken so far


cdef struct Workspaces:
    # Equal workspaces in one allocation.
    uintptr_t start
    Py_ssize_t stride  # in bytes


cdef inline Workspace empty_workspace() noexcept nogil:
    return Workspace(0, 0)


cdef inline void* take_bytes(Workspace* workspace, Py_ssize_t n_bytes) noexcept nogil:
    cdef uintptr_t part = workspace.start + workspace.n_bytes
    cdef Py_ssize_t padded = ((n_bytes + LINE_BYTES - 1) & -LINE_BYTES) + GAP_BYTES
    workspace.n_bytes += padded
    if workspace.start:
        forbid_access(<void*>(part + n_bytes), padded - n_bytes)
    return <void*>part


cdef inline double* take(Workspace* workspace, Py_ssize_t n_doubles) noexcept nogil:
    return <double*>take_bytes(workspace, n_doubles * sizeof(double))


cdef inline void free_capsule(object capsule) noexcept:
    free(PyCapsule_GetPointer(capsule, NULL))


cdef inline object allocate(
    Workspaces* workspaces, Workspace measured, Py_ssize_t count, bint zeroed
):
    """Make `count` workspaces. They are freed with the returned object, so keep it while in use."""
    check_at_least("The number of threads or workspaces", count, 1)
    # The extra line pays for the alignment, and keeps threads off each other's cache lines.
    workspaces.stride = measured.n_bytes + LINE_BYTES
    cdef void* memory = (
        calloc(count, workspaces.stride) if zeroed else malloc(count * workspaces.stride))
    if not memory:
        raise MemoryError
    workspaces.start = (<uintptr_t>memory + LINE_BYTES - 1) & ~<uintptr_t>(LINE_BYTES - 1)
    return PyCapsule_New(memory, NULL, free_capsule)


cdef inline Workspace workspace_at(const Workspaces* workspaces, Py_ssize_t index) noexcept nogil:
    return Workspace(workspaces.start + index * workspaces.stride, 0)
