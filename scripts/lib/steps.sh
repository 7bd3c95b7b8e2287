# shellcheck shell=bash
# Running named steps to the end, and counting the results. A step is a function called step_NAME.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Each line is: passed, failed, skipped.
tally=$(mktemp)
trap 'rm -f "$tally"' EXIT

# The build that clang-tidy and the tests share: optimised, with assertions, warnings as errors.
configure_checked() { configure "$@" -DWEFT_WERROR=ON -DCMAKE_CXX_FLAGS_RELEASE=-O2; }

require_steps() {
    local name
    for name; do declare -F "step_$name" >/dev/null || die "no step is called '$name'; see --help"; done
}

skip_step() {
    echo "Skipped: $*"
    echo 0 0 1 >>"$tally"
}

# A step that adds nothing to the tally counts as one test.
run_steps() {
    local name status started lines summary=()
    for name; do
        printf '\n== %s\n' "$name"
        started=$SECONDS
        lines=$(wc -l <"$tally")
        set +e # Not `||`, which would switch off -e inside the step too.
        (
            set -e
            "step_$name"
        )
        status=$?
        set -e
        if ((status != 0)); then
            tail -n "+$((lines + 1))" "$tally" | awk '$2 { found = 1 } END { exit !found }' ||
                echo 0 1 0 >>"$tally"
        elif ((lines == $(wc -l <"$tally"))); then
            echo 1 0 0 >>"$tally"
        fi
        summary+=("$name" "$( ((status)) && echo FAILED || echo ok)" $((SECONDS - started)))
    done
    echo
    printf '%-12s %-7s %4d s\n' "${summary[@]}"
    awk '{ passed += $1; failed += $2; skipped += $3 }
         END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed > 0 }' "$tally"
}
