"""Reads `llvm-cov export`, and prints the files with the most lines not run, and the total."""

import json
import os
import sys

FILES_SHOWN = 15


def main() -> None:
    report = json.load(sys.stdin)["data"][0]
    files = [(os.path.relpath(file["filename"]), file["summary"]["lines"]) for file in report["files"]]
    files.sort(key=lambda file: int(file[1]["covered"] - file[1]["count"]))
    print(f"\n{'not run':>8} {'lines':>7} {'covered':>8}")
    for name, lines in *files[:FILES_SHOWN], ("all of src/", report["totals"]["lines"]):
        print(f"{lines['count'] - lines['covered']:8} {lines['count']:7} {lines['percent']:7.1f}%  {name}")


if __name__ == "__main__":
    main()
