"""Measures lockgate from the client's side, beside its peers, and checks every output."""

import argparse
import importlib
import os
import platform
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from figures import Sheet

USUAL = ("jobs", "http", "workspace", "footprint", "growth", "gate")
LONG = ("fairness", "isolation", "audit", "ceiling", "backends", "programs", "grading")


def hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "unknown")
    return f"{len(os.sched_getaffinity(0))} cores of {model}, Linux {platform.release()}"


def ticks():
    """All CPU time so far, and the part that a hypervisor gave to other machines."""
    counts = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return sum(counts), counts[-1]


def main():
    benchmarks = {name: importlib.import_module(f"bench_{name}") for name in USUAL + LONG}
    listing = "\n".join(
        f"  {name:10} {module.__doc__.splitlines()[0]}" for name, module in benchmarks.items()
    )
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}\n\nExits 1 if a target is missed.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(USUAL)}")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of samples")
    parser.add_argument("--peers", help="only these peers, back ends or abuses, with commas between")
    parser.add_argument(
        "--programs",
        type=Path,
        action="append",
        metavar="FILE",
        help='JSON Lines with "code", for gate; with "status" and "stdout" too, for programs',
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if "programs" in options.names and not options.programs:
        parser.error("programs needs --programs FILE")
    options.count = lambda usual: max(3, round(usual * options.scale))
    options.wants = lambda peer: not options.peers or peer in options.peers.split(",")

    sheet = Sheet()
    print(hardware())
    for name in options.names or USUAL:
        print(f"\n## {name}", flush=True)
        before = ticks()
        benchmarks[name].run(sheet, options)
        total, stolen = (now - then for now, then in zip(ticks(), before, strict=True))
        print(f"the hypervisor took {stolen / total:.0%} of the CPU time")
    if sheet.missed:
        sys.exit(f"\nmissed: {'; '.join(sheet.missed)}")


main()
