"""The command line: `bayesmodels list` and `bayesmodels verify [NAME...]`."""

import argparse
import textwrap
import time
from collections.abc import Sequence

from bayesmodels._cli import catalogue
from bayesmodels._version import __version__


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    parser = argparse.ArgumentParser(
        prog="bayesmodels", description="Classic Bayesian models, each with its exact answer."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="show the catalogue of models")
    verify = commands.add_parser(
        "verify",
        help="sample with NUTS and compare with the answer key; exit 1 if any differs",
    )
    verify.add_argument("names", nargs="*", metavar="NAME", help="entries to check (default: all)")
    verify.add_argument("--draws", type=int, default=1000, help="draws in each of four chains")
    verify.add_argument("--seed", type=int, default=0, help="the seed of all random draws")
    options = parser.parse_args(argv)

    entries = catalogue.entries()
    if options.command == "list":
        for entry in entries.values():
            _describe(entry)
        return 0
    if unknown := [name for name in options.names if name not in entries]:
        verify.error(f"no entry is named {unknown[0]!r}; choose from {', '.join(entries)}")
    if options.draws < 1 or options.seed < 0:
        verify.error("--draws must be at least 1, and --seed at least 0")
    names = list(dict.fromkeys(options.names or entries))
    print("The first run compiles each model, which is cached for later runs.\n", flush=True)
    failed = [name for name in names if not _verify(entries[name], options.draws, options.seed)]
    print(f"{len(names) - len(failed)} of {len(names)} agree with their answer key.")
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return 1 if failed else 0


def _describe(entry: catalogue.Entry) -> None:
    print(entry.heading)
    fields = {"teaches": entry.teaches, "answer": entry.exact, "notebook": entry.notebook}
    for field, text in fields.items():
        indent = f"  {field:<10}"
        print(textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=" " * 12))


def _verify(entry: catalogue.Entry, draws: int, seed: int) -> bool:
    from bayesmodels._checks.verify import verify  # it loads ArviZ, which `list` does not need

    print(entry.heading, flush=True)
    began = time.perf_counter()
    spec, (y, data) = entry.spec(), entry.load()
    answer = spec.reference(y, **data, random_seed=seed)
    solved = time.perf_counter()
    idata = spec.sample(y, **data, draws=draws, random_seed=seed, quiet=True)
    sampled = time.perf_counter()
    report = verify(idata, answer)
    print(report)
    print(f"Answer in {solved - began:.1f} s, sampled in {sampled - solved:.1f} s.\n", flush=True)
    return report.passed
