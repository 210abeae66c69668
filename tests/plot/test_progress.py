"""Progress bars, missing extras and `repr`."""

import io
import subprocess
import sys
import threading

import numpy as np
import pytest

import densest as ds
from densest._base.density import Density
from densest._compiled import progress_listener

X = np.random.default_rng(0).normal(size=(300, 2))


class Screen(io.StringIO):
    """A stream that can be waited on, so that no test depends on timing."""

    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def write(self, text):
        with self.changed:
            self.changed.notify_all()
            return super().write(text)

    def wait_for(self, text):
        with self.changed:
            assert self.changed.wait_for(lambda: text in self.getvalue(), 30), self.getvalue()

    def lines(self):
        """What a terminal shows in the end."""
        shown = (line.rstrip("\r").split("\r")[-1].strip() for line in self.getvalue().split("\n"))
        return [line for line in shown if line]


class Scripted(Density):
    def __init__(self, script):
        self.script = script

    def _make_fit(self, X, sample_weight, sampling):
        self.script()


def test_a_call_of_several_loops_has_one_bar():
    screen = Screen()

    def script():
        screen.wait_for("Scripted.fit: running")
        for share, shown in [(0.25, "25%"), (0.75, "75%"), (0.5, "pass 2")]:
            progress_listener.get()(share)
            screen.wait_for(shown)
        ds.KDE().fit(X).pdf(X)

    with ds.progress(delay=0, leave=True, file=screen):
        Scripted(script).fit(X)
        (line,) = screen.lines()
    assert line.startswith("Scripted.fit: 100%")


def test_a_compiled_loop_moves_the_bar_and_can_be_interrupted_from_it():
    samples = np.random.default_rng(1).normal(size=(200_000, 12))
    model = ds.KDE(1.0, rtol=0, n_threads=1).fit(samples)
    shares = []

    def listener(share):
        shares.append(share)
        raise KeyboardInterrupt

    token = progress_listener.set(listener)
    with pytest.raises(KeyboardInterrupt):
        model.pdf(samples)
    progress_listener.reset(token)
    assert 0 < shares[0] <= 1


def test_each_call_is_named_and_its_answer_is_unchanged():
    screen = Screen()
    with ds.progress(delay=0, leave=True, file=screen):
        model = ds.KDE().fit(X)
        values = model.pdf(X)
        model.levels(0.5)
    assert [line.split(":")[0] for line in screen.lines()] == [
        "KDE.fit",
        "KDE at 300 points",
        "KDE.levels",
    ]
    assert np.array_equal(values, ds.KDE().fit(X).pdf(X))


def test_a_finished_bar_is_cleared():
    screen = Screen()
    with ds.progress(delay=0, file=screen):
        ds.KDE().fit(X)
    assert "100%" in screen.getvalue()
    assert screen.lines() == []


def test_short_calls_and_calls_outside_the_block_show_nothing(capsys):
    with ds.progress(delay=3600):
        ds.KDE().fit(X).pdf(X)
    with ds.progress(delay=0):
        pass
    ds.KDE().fit(X)
    assert capsys.readouterr().err == ""


def test_an_error_ends_the_bar_short_of_completion():
    screen, threads = Screen(), threading.enumerate()
    with pytest.raises(ValueError, match="NaN"), ds.progress(delay=0, leave=True, file=screen):
        ds.KDE().fit([np.nan])
    assert "100%" not in screen.getvalue()
    assert progress_listener.get() is None
    assert not [t for t in threading.enumerate() if t not in threads and "densest" in t.name]


def test_a_bad_delay_is_refused():
    with pytest.raises(ValueError, match="delay"), ds.progress(delay=-1):
        pass


@pytest.mark.parametrize(
    ("package", "extra", "use"),
    [
        ("tqdm", "progress", "ds.progress().__enter__()"),
        ("matplotlib", "plot", "ds.plot(ds.Gaussian().fit([1, 2]))"),
        ("dask", "dask", "import densest.distributed"),
    ],
)
def test_a_missing_extra_is_named(package, extra, use):
    program = f"import sys; sys.modules[{package!r}] = None; import densest as ds; {use}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"needs {package}, which is not installed" in result.stderr
    assert f'pip install "densest[{extra}]"' in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "KDE()",
        "KDE(bandwidth=0.5, kernel='tophat', bounds=[(0, None), None])",
        "BayesClassifier(density=KNNDensity(k=5), priors=(1.0,))",
    ],
)
def test_repr_shows_the_parameters_that_were_changed(text):
    assert repr(eval(text, {name: getattr(ds, name) for name in ds.__all__})) == text


def test_repr_stays_on_one_short_line():
    assert repr(ds.KDE(np.eye(2))) == "KDE(bandwidth=array([[1., 0.], [0., 1.]]))"
    assert repr(ds.Histogram(list(range(99)))) == "Histogram(bins=[0, 1, 2, ..., 96, 97, 98])"
    assert len(repr(ds.Histogram(np.arange(500.0)))) < 100


def test_the_name_of_a_subclass_stays_text():
    name, stream = "{desc} {0} %s", io.StringIO()
    with ds.progress(delay=0, leave=True, file=stream):
        type(name, (ds.Gaussian,), {})().fit([1, 2, 4])
    assert f"{name}.fit: 100%" in stream.getvalue()
