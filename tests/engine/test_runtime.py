"""Threads, forks, signals, memory and instruction sets. Most need a process of their own."""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import densest as ds
from densest import _compiled
from densest._engine.threads import available_threads, cgroup_cores

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork or setitimer")
threaded = pytest.mark.skipif(available_threads() < 2, reason="needs two cores and OpenMP")
unsanitized = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="ASan has its own allocator")

PRELUDE = """
import os, signal, numpy as np, densest as ds
X = np.random.default_rng(0).standard_normal((5000, 4))
def status(field):
    return int(next(l for l in open("/proc/self/status") if l.startswith(field)).split()[1])
"""


def run(program, **variables):
    result = subprocess.run(
        [sys.executable, "-c", PRELUDE + dedent(program)],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    return (
        result.stdout.strip()
        if result.returncode == 0
        else f"{result.stdout}{result.stderr}\nfailed"
    )


@linux
@threaded
@pytest.mark.parametrize(
    ("model", "limit", "expected"),
    [
        ("KDE(1.0)", "2", "1"),
        ("KDE(1.0)", "1", "0"),
        ("KDE(1.0, n_threads=1)", "2", "0"),
        ("ParzenWindow(1.0, n_threads=2)", "1", "1"),
        ("KNNDensity()", "2", "1"),
    ],
)
def test_threads_really_start(model, limit, expected):
    program = f"""
        before = status("Threads")
        ds.{model}.fit(X).pdf(X)
        print(status("Threads") - before)
    """
    assert run(program, OMP_NUM_THREADS=limit) == expected


@linux
@threaded
def test_threadpoolctl_and_affinity_count():
    with threadpool_limits(1):
        assert available_threads() == 1
    program = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        ds.show_config()
    """
    assert run(program).endswith("threads: 1")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a/b/cpu.max": "max 100000\n", "a/cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, np.inf),
    ],
)
def test_cgroup_quota(tmp_path, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "0::/a/b\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_cores(tmp_path) == expected


@linux
def test_a_forked_child_works():
    program = """
        model = ds.KDE(1.0, n_threads=2).fit(X)
        before = model.pdf(X)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int((model.pdf(X) != before).any()))
        print(os.wait()[1], (model.pdf(X) == before).all())
    """
    assert run(program) == "0 True"


@linux
@pytest.mark.parametrize("model", ["KDE(9.0)", "ParzenWindow(6.0)", "KNNDensity(20)"])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_ends_a_call_and_the_model_still_works(model, n_threads):
    # Uninterrupted, each call would take many minutes.
    program = f"""
        X = np.random.default_rng(0).standard_normal((400_000, 24))
        model = ds.{model}.set_params(n_threads={n_threads}).fit(X)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in (0.01, 0.4):
            signal.setitimer(signal.ITIMER_REAL, delay)
            try:
                model.pdf(X)
            except KeyboardInterrupt:
                print("stopped")
        print((model.logpdf(X[:3]) == ds.{model}.fit(X).logpdf(X[:3])).all())
    """
    assert run(program).split() == ["stopped", "stopped", "True"]


@pytest.mark.parametrize("model", [ds.KDE(0.1), ds.ParzenWindow(0.3), ds.KNNDensity()], ids=repr)
def test_one_model_serves_many_threads_with_the_same_bits(model):
    X = np.random.default_rng(0).standard_normal((60_000, 2))
    batches = [X[:size] * 1.5 for size in (1, 7, 300, 5000)]
    expected = [model.fit(X).logpdf(batch) for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.fit(X).logpdf, batches * 6))
    for result, first in zip(results, expected * 6, strict=True):
        np.testing.assert_array_equal(result, first)


@linux
@unsanitized
@pytest.mark.parametrize("model", ["KDE(0.2)", "KDE(0.2, 'biweight')", "KNNDensity(5)"])
def test_a_memory_cap_raises_and_the_model_still_works(model):
    program = f"""
        import resource
        X = np.random.default_rng(0).standard_normal((1_000_000, 3))
        expected = ds.{model}.fit(X).pdf(X[:2000])
        model = ds.{model}.fit(X)
        _, unlimited = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, ((status("VmSize") + 4096) * 1024, unlimited))
        try:
            model.pdf(X)
        except MemoryError:
            print("refused")
        resource.setrlimit(resource.RLIMIT_AS, (unlimited, unlimited))
        print((model.pdf(X[:2000]) == expected).all())
    """
    assert run(program, MALLOC_MMAP_THRESHOLD_="65536").split() == ["refused", "True"]


@linux
@unsanitized
def test_ten_thousand_fits_and_calls_leak_nothing():
    program = """
        import gc, sys
        models = [ds.KDE(0.5), ds.KDE(0.5, "biweight"), ds.ParzenWindow(1.0), ds.KNNDensity(3)]
        def work(rounds):
            for _ in range(rounds):
                for model in models:
                    model.fit(X[:1100, :1]).logpdf(X[:70, :1])
                ds.KDE(0.5).fit(X[:, :1]).logpdf(X[:, 1:2])
            gc.collect()
            return np.array([status("VmRSS"), sys.getallocatedblocks()])
        before = work(200)
        print((work(2000) - before < [1000, 500]).all())
    """
    assert run(program) == "True"


@threaded
@pytest.mark.skipif(_compiled.runtime.openmp != "libomp", reason="is about libomp")
def test_another_copy_of_libomp_may_start_first(tmp_path, monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK")
    program = f"""
        import ctypes, shutil, threadpoolctl
        (ours,) = threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers
        ctypes.CDLL(shutil.copy(ours.filepath, {str(tmp_path / "other.dll")!r})).omp_get_num_procs()
        print((ds.KDE(1.0, n_threads=2).fit(X).pdf(X) > 0).all())
    """
    assert run(program) == "True"


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_no_module_turns_the_gil_on():
    program = """
        import pkgutil, sys
        for module in pkgutil.iter_modules([os.path.dirname(ds._compiled.tree.__file__)]):
            getattr(ds._compiled, module.name)
        print(hasattr(ds._compiled, "constants"), sys._is_gil_enabled())
    """
    assert run(program) == "True False"


@pytest.mark.parametrize("name", _compiled.usable_instruction_sets())
def test_each_instruction_set_can_be_chosen(name):
    assert f"instruction set: {name}" in run("ds.show_config()", DENSEST_SIMD=name)


def test_an_impossible_instruction_set_is_refused():
    assert "DENSEST_SIMD=mmx cannot run here" in run("", DENSEST_SIMD="mmx")


def test_importing_loads_no_heavy_library():
    program = """
        import sys
        ds.KDE(1.0).fit(X).pdf(X[:5])
        print(sorted({"scipy", "sklearn", "pandas", "matplotlib", "dask"} & set(sys.modules)))
    """
    assert run(program) == "[]"
