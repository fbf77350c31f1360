# shellcheck shell=sh disable=SC2154,SC2086,SC2016
job=${SBCVIRT_JOB%/started/*}
# shellcheck disable=SC1091
. "${job%/*}/library"
# Each is a cgroup's folder, or a process of a VM.
counters=$(cat "$spool"/guest.*.usage) || fail 'Name usage under `beside`: it watches another benchmark.'

print_cpu() {
    for counter in $counters; do
        case $counter in
        */cpuacct/*) sed 's/^/1e9 /' "$counter/cpuacct.usage" ;;
        /*) sed -n 's/^usage_usec/1e6/p' "$counter/cpu.stat" ;;
        *) sed 's/.*) //' "/proc/$counter/stat" | awk '{ print 100, $12 + $13 }' ;;
        esac
    done | awk '{ total += $2 / $1 } END { if (NR) printf "cpu_seconds %.6f\n", total }'
}

# Not the cgroup's own figure, which counts the page cache, and which Raspberry Pi OS has turned off.
print_memory() {
    for counter in $counters; do
        case $counter in /*) find "$counter" -name cgroup.procs -exec cat {} + ;; *) echo "$counter" ;; esac
    done | sed 's|.*|/proc/&/smaps_rollup|' | xargs cat 2>/dev/null |
        awk '/^(Pss|Shared_Hugetlb|Private_Hugetlb):/ { total += $2 } END { if (total) print "memory_kib", total }'
}

await "$job/.go"
print_cpu
{
    sleep 0.1 >/dev/null 2>&1
    while :; do
        print_memory
        { sleep 0.5 || sleep 1; } >/dev/null 2>&1 6>&-
    done
} </dev/null &
cat >/dev/null
print_cpu
kill -KILL $!
