"""A live bar where someone watches, and a few whole lines in a captured stream."""

import io
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import pytest

from bayesmodels import _progress
from bayesmodels._progress import hidden, progress


@pytest.fixture(autouse=True)
def one_second_for_each_item(monkeypatch):
    monkeypatch.setattr(_progress, "time", SimpleNamespace(monotonic=itertools.count().__next__))


def run(count, what="Work"):
    return list(progress(range(count), count, what))


def test_a_captured_stream_gets_a_few_whole_lines(capsys):
    assert run(1000) == list(range(1000))
    text = capsys.readouterr().err
    assert text.startswith("Work: 5 of 1,000, about 995 s left\n")
    assert 3 <= text.count("\n") <= 10
    assert not {"\r", "\x1b"} & set(text)


def test_short_or_hidden_work_shows_nothing(capsys):
    run(5)
    with hidden(True), hidden(False):
        run(100)
    assert not capsys.readouterr().err


def test_inner_loops_give_way_to_an_outer_one_in_a_captured_stream(capsys):
    for _ in progress(range(100), 100, "Outer"):
        run(8, "Inner")
    text = capsys.readouterr().err
    assert "Outer" in text
    assert text.count("\n") < 15


def on_terminal(monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("os.environ", {"TERM": "xterm"})
    return stream


def test_a_terminal_gets_a_bar_for_each_thread_and_is_cleared(monkeypatch):
    stream, together = on_terminal(monkeypatch), Barrier(2, timeout=30)

    def work(what):
        for _ in progress(range(10), 10, what):
            together.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, ["[one]", "[two]"]))
    frames = stream.getvalue().split("\x1b[2K")  # each begins by erasing the line
    assert any("━" in frame and "[one]" in frame and "[two]" in frame for frame in frames)
    assert not frames[-1]


def test_an_error_ends_the_bar(monkeypatch):
    stream = on_terminal(monkeypatch)
    with pytest.raises(ZeroDivisionError):
        list(progress((1 / (8 - k) for k in range(10)), 10, "Work"))
    assert "Work" in stream.getvalue()
    assert stream.getvalue().endswith("\x1b[2K")


def test_a_notebook_gets_one_output_that_is_updated_and_emptied(monkeypatch, capsys):
    outputs = []

    def display(first, **_):
        outputs.append(shown := [first])
        return SimpleNamespace(update=lambda new, **_: shown.append(new))

    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setattr("IPython.display.display", display)
    run(10)
    ((*_, last_bar, end),) = outputs
    assert "Work: 9 of 10" in last_bar._repr_mimebundle_((), ())["text/html"]
    assert end == {}
    assert not capsys.readouterr().err
