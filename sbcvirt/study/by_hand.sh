# shellcheck shell=sh disable=SC2154,SC2034
# Runs one of the user's commands inside a job. Needs trial.sh.

# run_by_hand GUEST SCRIPT: start it like a benchmark's process, but at once, and keep the working folders.
run_by_hand() {
    mkfifo .ready .run || exit
    outputs=
    make_hold
    note_processes
    start run.1 "$1" /dev/null "$2"
    await .run
    end_and_flush
}
