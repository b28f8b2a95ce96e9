"""The gate, against a bare tree-sitter parse, Bandit, Ruff and Semgrep."""

import json
import shutil
import subprocess
import sysconfig
from pathlib import Path
from statistics import median

import policy
from figures import timed_ms
from harness import BINARY, ROOT, scratch_folder

SEMGREP_RULES = Path(__file__).with_name("semgrep.yaml")
CANARY = "import os\nos.system(input())\n"


def blocks(options):
    """Without --programs: the standard library's modules of up to 20 KB."""
    if options.programs:
        return [json.loads(line)["code"] for path in options.programs for line in path.open()]
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("**/*.py"))
    texts = (path.read_text(errors="replace") for path in paths if "site-packages" not in path.parts)
    return [text for text in texts if 0 < len(text) <= 20_000]


def scan(command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert "canary.py" in done.stdout, f"{command[0]} did not report the canary: {done.stderr[-500:]}"


def in_batch(sheet, options, folder, count):
    commands = {
        "lockgate": [BINARY, "check", folder],
        "bandit": ["bandit", "--quiet", "--recursive", folder],
        "ruff": [
            "ruff",
            "check",
            "--isolated",
            "--no-cache",
            "--select=S",
            "--output-format=concise",
            folder,
        ],
        "semgrep": [*policy.SEMGREP, "--config", SEMGREP_RULES, folder],
    }
    chosen = [name for name in commands if name in ("lockgate", "bandit") or options.wants(name)]
    turns = [[timed_ms(scan, commands[name]) for name in chosen] for _ in range(3)]
    ms = dict(zip(chosen, map(median, zip(*turns, strict=True)), strict=True))
    sheet.table(
        [f"{count} files", "median ms", "us a file", "over lockgate"],
        [[name, ms[name], ms[name] * 1000 / count, ms[name] / ms["lockgate"]] for name in ms],
    )
    sheet.target("Bandit over the gate", ms["bandit"] / ms["lockgate"], at_least=10)


def in_process(sheet, texts, rules, what, at_most):
    done = subprocess.run(
        [BINARY.parent / "tests/analyzer_time_gate", rules],
        input=json.dumps(texts),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    turns = [json.loads(line) for line in done.stdout.splitlines()]
    parse, gate = (median(turn[key] for turn in turns) / len(texts) for key in ("parse_us", "gate_us"))
    print(f"us a block, in one process: bare parse {parse:.1f}, {what} {gate:.1f}")
    sheet.target(f"{what} over a bare parse", gate / parse, at_most=at_most)


def run(sheet, options):
    texts = blocks(options)
    in_process(sheet, texts, ROOT / "rules/default", "the default pack", 1.3)
    folder = scratch_folder()
    rules = folder / "rules.yaml"
    try:
        in_process(sheet, texts, rules, f"{policy.write_rules(rules)} pattern and taint rules", 5)
        for number, text in enumerate(texts):
            (folder / f"block{number}.py").write_text(text)
        (folder / "canary.py").write_text(CANARY)
        in_batch(sheet, options, folder, len(texts) + 1)
        if options.wants("semgrep"):
            policy.compare_times(sheet, rules, folder)
            policy.compare_findings(sheet, folder)
    finally:
        shutil.rmtree(folder)
