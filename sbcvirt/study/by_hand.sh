# shellcheck shell=sh disable=SC2154,SC2034
# One command of the user's, inside a job. Needs trial.sh.

# run_by_hand GUEST SCRIPT: as a run's process, but with no gate, and the working folders stay as they are.
run_by_hand() {
    mkfifo .ready .run || exit
    outputs=
    make_hold
    note_processes
    start run.1 "$1" /dev/null "$2"
    await .run
    end_and_flush
}
