"""The command line: `bayesmodels list`, `verify [NAME...]` and `compile [NAME...]`."""

import argparse
import textwrap
import time
from collections.abc import Sequence
from functools import partial

from bayesmodels import _progress
from bayesmodels._cli import catalogue, warming, workers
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
    ahead = commands.add_parser("compile", help="compile the models now, so that no fit waits")
    ahead.add_argument("names", nargs="*", metavar="NAME", help="from `list` (default: all)")
    for command in (verify, ahead):
        command.add_argument(
            "--jobs", type=int, default=workers.cores(), help="processes (default: one a core)"
        )
    options = parser.parse_args(argv)

    entries = catalogue.entries()
    if options.command == "list":
        for entry in entries.values():
            _describe(entry)
        return 0
    command = commands.choices[options.command]
    if unknown := [name for name in options.names if name not in entries]:
        command.error(f"no entry is named {unknown[0]!r}; choose from {', '.join(entries)}")
    if options.jobs < 1:
        command.error("--jobs must be at least 1")
    chosen = [entries[name] for name in dict.fromkeys(options.names or entries)]
    if options.command == "compile":
        print(
            "Checking each model, and compiling any that needs it. That happens once.", flush=True
        )
        workers.for_each(
            warming.warm, chosen + warming.variants() * (not options.names), options.jobs
        )
        return 0
    if options.draws < 1 or options.seed < 0:
        command.error("--draws must be at least 1, and --seed at least 0")
    print(
        "A model that has not been compiled yet is compiled first. That happens once.\n", flush=True
    )
    check = partial(_verify, draws=options.draws, seed=options.seed)
    passed = workers.for_each(check, chosen, options.jobs)
    failed = [name for name in passed if not passed[name]]
    print(f"{len(passed) - len(failed)} of {len(passed)} agree with their answer key.")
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

    began = time.perf_counter()
    with _progress.hidden(True):  # other processes write to the same screen
        spec, (y, data) = entry.spec(), entry.load()
        answer = spec.reference(y, **data, random_seed=seed)
        solved = time.perf_counter()
        idata = spec.sample(y, **data, draws=draws, random_seed=seed, quiet=True)
        sampled = time.perf_counter()
    report = verify(idata, answer)
    times = f"Answer in {solved - began:.1f} s, sampled in {sampled - solved:.1f} s."
    print(f"{entry.heading}\n{report}\n{times}\n\n", end="", flush=True)
    return report.passed
