import pytest

import bayesmodels as bm
from bayesmodels._cli import catalogue, main, warming
from bayesmodels._core.spec import bind


def test_list_shows_every_entry(capsys):
    assert main(["list"]) == 0
    shown = capsys.readouterr().out
    assert all(f"{name}: " in shown for name in catalogue.entries())


def test_verify_passes_and_can_fail(capsys, monkeypatch):
    assert main(["verify", "coin"]) == 0
    assert "PASSED" in capsys.readouterr().out
    honest = bm.Coin.reference
    monkeypatch.setattr(bm.Coin, "reference", lambda _, y, **__: honest(bm.Coin(9, 9), y))
    assert main(["verify", "coin"]) == 1
    assert "Failed: coin" in capsys.readouterr().out


def test_an_unknown_name_lists_the_known(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["verify", "nil"])
    assert "choose from coin" in capsys.readouterr().err


def test_two_processes_give_a_verdict_each(capfd):
    assert main(["verify", "coin", "nile", "--jobs", "2"]) == 0
    shown = capfd.readouterr().out
    assert shown.count("PASSED") == 2
    assert "2 of 2 agree" in shown


def test_compile_calls_the_verbs_of_an_entry(capsys, monkeypatch):
    called = []
    monkeypatch.setattr(bm.LocalLevel, "smooth", lambda self, y: called.append(self))
    assert main(["compile", "nile"]) == 0
    assert "nile: ready" in capsys.readouterr().out
    assert len(called) == 1


def test_the_models_that_are_compiled_beside_the_catalogue_take_their_data():
    for entry in warming.variants():
        assert bind(entry.spec(), *entry.load()).priors, entry.name
