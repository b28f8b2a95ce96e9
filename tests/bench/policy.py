"""Two hundred pattern and taint rules: their cost, and their findings against Semgrep's."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from statistics import median

import yaml
from figures import timed_ms
from harness import BINARY

POLICY = Path(__file__).with_name("policy.yaml")
# Semgrep calls out unless it is told not to, so it gets no network either.
SEMGREP = [
    *("unshare", "--net", "--map-current-user", "semgrep", "scan"),
    *("--metrics=off", "--disable-version-check", "--no-git-ignore", "--quiet"),
]

# Each with a keyword that a policy might ask for. Ordinary programs call most of them.
FUNCTIONS = {
    "json.loads": "object_hook",
    "json.dump": "indent",
    "csv.reader": "strict",
    "csv.writer": "quoting",
    "re.sub": "count",
    "re.findall": "flags",
    "os.makedirs": "exist_ok",
    "os.walk": "followlinks",
    "shutil.copy": "follow_symlinks",
    "glob.glob": "recursive",
    "random.choices": "k",
    "zipfile.ZipFile": "compression",
    "tarfile.open": "mode",
    "sqlite3.connect": "timeout",
    "socket.create_connection": "timeout",
    "smtplib.SMTP": "timeout",
    "subprocess.run": "check",
    "logging.basicConfig": "level",
    "base64.b64decode": "validate",
    "pandas.read_csv": "dtype",
    "pandas.DataFrame": "columns",
    "pandas.to_datetime": "utc",
    "numpy.array": "dtype",
    "numpy.load": "allow_pickle",
    "matplotlib.pyplot.subplots": "figsize",
    "sklearn.cluster.KMeans": "random_state",
    "bs4.BeautifulSoup": "features",
    "yaml.load": "Loader",
    "torch.load": "weights_only",
    "boto3.client": "region_name",
    "sorted": "key",
    "round": "ndigits",
}


def rules_about(function, keyword):
    call = f"{function}(...)"
    yield {"patterns": [{"pattern": call}, {"pattern-not": f"{function}(..., {keyword}=$VALUE, ...)"}]}
    yield {"patterns": [{"pattern": call}, {"pattern-inside": "for $ITEM in $ITEMS: ..."}]}
    yield {"pattern": f"$RESULT = {call}\n...\nprint(<... $RESULT ...>)"}
    yield {
        "patterns": [
            {"pattern": f'{function}(..., "$TEXT", ...)'},
            {"metavariable-regex": {"metavariable": "$TEXT", "regex": r"(/|\w+://)"}},
        ]
    }
    yield {
        "mode": "taint",
        "pattern-sources": [{"pattern": call}],
        "pattern-sinks": [{"pattern": "print(...)"}, {"pattern": "$FILE.write(...)"}],
        "pattern-sanitizers": [{"pattern": "len(...)"}],
    }


def write_rules(path):
    """policy.yaml, and five rules for each function."""
    rules = yaml.safe_load(POLICY.read_text())["rules"]
    for function, keyword in FUNCTIONS.items():
        for number, rule in enumerate(rules_about(function, keyword)):
            common = {"languages": ["python"], "severity": "WARNING", "message": f"About {function}."}
            rules.append({"id": f"{function}-{number}", **common, **rule})
    path.write_text(yaml.safe_dump({"rules": rules}))
    return len(rules)


def scan_with_lockgate(rules, folder):
    done = subprocess.run(
        [BINARY, "check", "--format", "json", "--rules", rules, folder], capture_output=True
    )
    assert b'"rule"' in done.stdout, done.stderr
    return done.stdout


def scan_with_semgrep(rules, folder):
    output = subprocess.check_output(
        [*SEMGREP, "--json", "--no-rewrite-rule-ids", "--config", rules.resolve(), folder]
    )
    assert b'"check_id"' in output
    return output


def lockgate_findings(rules, folder):
    return {
        (finding["rule"], Path(report["file"]).name, finding["line"])
        for report in map(json.loads, scan_with_lockgate(rules, folder).splitlines())
        for finding in report["findings"]
        if finding["rule"] != "syntax-error"
    }


def semgrep_findings(rules, folder):
    results = json.loads(scan_with_semgrep(rules, folder))["results"]
    return {(result["check_id"], Path(result["path"]).name, result["start"]["line"]) for result in results}


def compare_findings(sheet, folder):
    """docs/patterns.md and docs/taint.md say where the two are meant to differ."""
    ours, theirs = lockgate_findings(POLICY, folder), semgrep_findings(POLICY, folder)
    both, only_ours, only_theirs = (
        Counter(rule for rule, *_ in findings) for findings in (ours & theirs, ours - theirs, theirs - ours)
    )
    rows = [
        [rule, both[rule], only_ours[rule], only_theirs[rule]] for rule in sorted(only_ours | only_theirs)
    ]
    rows.append(["all rules", both.total(), only_ours.total(), only_theirs.total()])
    sheet.table(["findings of policy.yaml", "both", "only lockgate", "only Semgrep"], rows)


def compare_times(sheet, rules, folder):
    turns = [
        [timed_ms(scan, rules, folder) for scan in (scan_with_lockgate, scan_with_semgrep)] for _ in range(3)
    ]
    ours, theirs = map(median, zip(*turns, strict=True))
    print(f"ms for all the files: lockgate {ours:.0f}, Semgrep {theirs:.0f}")
    sheet.target("Semgrep over the gate, with those rules", theirs / ours, at_least=20)
