import pytest

import bayesmodels as bm
from bayesmodels._cli import catalogue, main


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
