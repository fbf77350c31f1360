# shellcheck shell=sh
# The CPUs and memory that this process really has, on a board or in a guest.
# /proc/meminfo and /proc/cpuinfo show the whole machine, whatever the cgroups allow.

# print_file KEY FILE: KEY=the file's first line, where it has one.
print_file() {
    first_line=
    { read -r first_line <"$2"; } 2>/dev/null
    [ -z "$first_line" ] || printf '%s=%s\n' "$1" "$first_line"
}

print_limits() {
    while read -r key value; do
        case $key in
        Cpus_allowed_list:) echo "cpus=$value" ;;
        Seccomp:) echo "seccomp=$value" ;;
        esac
    done </proc/self/status
    level=0
    while IFS=: read -r _ controllers group; do
        case ,$controllers, in
        ,,) top=/sys/fs/cgroup ;;
        *,memory,*) top=/sys/fs/cgroup/memory ;;
        *,cpu,*) top=/sys/fs/cgroup/cpu ;;
        *) continue ;;
        esac
        # The limits of all parent groups also apply.
        group=${group%/}
        while :; do
            level=$((level + 1))
            print_cgroup "$top$group" "$level"
            [ -n "$group" ] || break
            group=${group%/*}
        done
    done </proc/self/cgroup
}

print_cgroup() {
    print_file "memory_limit.$2" "$1/memory.max"
    print_file "memory_limit.$2" "$1/memory.limit_in_bytes"
    print_file "swap_limit.$2" "$1/memory.swap.max"
    print_file "memory_and_swap_limit.$2" "$1/memory.memsw.limit_in_bytes"
    print_file "quota.$2" "$1/cpu.max"
    print_file "quota.$2" "$1/cpu.cfs_quota_us"
    print_file "period.$2" "$1/cpu.cfs_period_us"
    [ -r "$1/memory.stat" ] || return 0
    while read -r key value; do
        case $key in
        anon | total_rss) echo "anonymous.$2=$value" ;;
        shmem | total_shmem) echo "shared.$2=$value" ;;
        esac
    done <"$1/memory.stat"
}
