"""Prints how many test cases passed, failed and were skipped, from CTest's JUnit report.

One CTest test may run many cases. Its output says how many, if it is GoogleTest's or pytest's.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

GOOGLETEST_TOTAL = re.compile(r"^\[ +(PASSED|FAILED|SKIPPED) +\] (\d+) tests?\b", re.MULTILINE)
PYTEST_TOTALS = re.compile(r"^\d+ \w+(?:, \d+ \w+)* in [\d.]+s", re.MULTILINE)


def count_cases(test: ElementTree.Element) -> Counter[str]:
    output = test.findtext("system-out") or ""
    cases: Counter[str] = Counter()
    for outcome, number in GOOGLETEST_TOTAL.findall(output):
        cases[outcome.lower()] += int(number)
    for totals in PYTEST_TOTALS.findall(output):
        for number, outcome in re.findall(r"(\d+) (\w+)", totals):
            cases["failed" if outcome.startswith("error") else outcome] += int(number)

    # CTest has the last word: a program can crash after its totals, or expect failures.
    if test.get("status") == "run":
        del cases["failed"]
        if not cases["passed"] and not cases["skipped"]:
            cases["passed"] = 1
        return cases
    skip = test.find("skipped")
    asked_to_skip = skip is not None and skip.get("message", "").startswith("SKIP_")
    verdict = "skipped" if asked_to_skip or test.get("status") == "disabled" else "failed"
    cases[verdict] = max(cases[verdict], 1)
    return cases


def main() -> None:
    report = Path(sys.argv[1]).read_text(errors="replace")
    tests = ElementTree.fromstring(report).iter("testcase")
    total = sum(map(count_cases, tests), Counter[str]())
    print(total["passed"], total["failed"], total["skipped"])


if __name__ == "__main__":
    main()
