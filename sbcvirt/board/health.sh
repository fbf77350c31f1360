# shellcheck shell=sh
# The board's sensors and counters, read before and after every run. health.py judges them.

# health_snapshot [PID...]: the PIDs and their descendants are sbcvirt's, and so are not "other load".
health_snapshot() (
    set +ef
    export LC_ALL=C
    cd "${SBCVIRT_SYSROOT:-}/" || exit 0

    flags=
    if command -v vcgencmd >/dev/null; then
        flags=$(vcgencmd get_throttled </dev/null)
    fi
    case $flags in
    throttled=0x*) echo "$flags" ;;
    *)
        for file in sys/devices/platform/soc*/*:firmware/get_throttled; do
            read -r flags <"$file" && echo "throttled=0x${flags#0x}"
        done
        ;;
    esac

    thermal=sys/class/thermal cpu=sys/devices/system/cpu
    # grep does the reading because mawk gives up at a read error, as from a process that just ended.
    grep -sH '' proc/uptime proc/stat proc/vmstat proc/meminfo \
        "$thermal"/thermal_zone*/temp "$thermal"/thermal_zone*/trip_point_*_t[ey]* \
        "$thermal"/thermal_zone*/policy "$thermal"/thermal_zone*/cdev*_trip_point "$thermal"/thermal_zone*/cdev*/type \
        "$thermal"/cooling_device*/type "$thermal"/cooling_device*/cur_state \
        "$cpu"/cpufreq/policy*/scaling_governor "$cpu"/cpufreq/policy*/scaling_[mc]??_freq \
        "$cpu"/cpufreq/policy*/stats/time_in_state "$cpu"/cpu[0-9]*/thermal_throttle/*_throttle_count \
        sys/class/hwmon/hwmon*/name sys/class/hwmon/hwmon*/in0_lcrit_alarm \
        proc/[0-9]*/stat | awk -v ours=" $* " '
        {
            colon = index($0, ":")
            file = substr($0, 1, colon - 1)
            $0 = substr($0, colon + 1)
            depth = split(file, part, "/")
            folder = part[depth - 1]
            name = part[depth]
        }
        file ~ /^proc\/[0-9]/ { stat[folder] = $0; next } # the last line, should the name hold a newline
        file == "proc/uptime" { print "uptime=" $1 }
        file == "proc/stat" && sub(/^cpu +/, "") { print "cpu=" $0 }
        file == "proc/stat" && $1 == "btime" { print "boot_time=" $2 }
        file == "proc/vmstat" && /^(pswpin|pswpout|oom_kill) / { print $1 "=" $2 }
        file == "proc/meminfo" && /^SwapTotal:/ { print "swap_total=" $2 }
        name == "temp" || name == "policy" { print folder "." name "=" $1 }
        name ~ /^scaling_/ { print folder "." substr(name, 9) "=" $1 }
        name == "time_in_state" { print part[depth - 2] ".time_at." $1 "=" $2 }
        name ~ /_throttle_count$/ { throttles += $1; counted = 1 }
        file ~ /^sys\/class/ { value[file] = $0 }
        END {
            if (counted) printf "throttle_count=%.0f\n", throttles
            for (file in value) {
                depth = split(file, part, "/")
                other = file
                if (value[file] == "passive" && sub(/type$/, "temp", other) && other in value)
                    print part[depth - 1] ".passive." (substr(part[depth], 12) + 0) "=" value[other]
                else if (sub(/_trip_point$/, "/type", other)) {
                    # A fan is a cooling device too, but slows nothing.
                    if (!(other in value) || value[other] !~ /[Ff]an/) slowing[part[depth - 1] ".slows." value[file]] = 1
                } else if (value[file] ~ /cpufreq/ && sub(/type$/, "cur_state", other) && other in value)
                    print part[depth - 1] ".state=" value[other]
                else if (value[file] == "rpi_volt" && sub(/name$/, "in0_lcrit_alarm", other) && other in value)
                    print "volt_alarm=" value[other]
            }
            for (trip in slowing) print trip "=1"
            for (pid in stat) {
                $0 = stat[pid]
                sub(/^.*\) /, "")
                parent[pid] = $2
                kernel_thread = int($7 / 2097152) % 2 # PF_KTHREAD
                ticks[pid] = kernel_thread ? 0 : $12 + $13 + $14 + $15
                pages[pid] = $22
                if (pid == 1) printf "orphan_ticks=%.0f\n", $14 + $15
                if (index(ours, " " pid " ")) alive = alive " " pid
            }
            for (pid in ticks) {
                up = pid
                for (hops = 0; (up in parent) && !index(ours, " " up " ") && hops < 200; hops++) up = parent[up]
                if (!index(ours, " " up " ")) { foreign += ticks[pid]; resident += pages[pid] }
            }
            print "ours=" substr(alive, 2)
            # Where /proc hides the processes of other users, it hides init too.
            if ("1" in stat) printf "foreign_pages=%.0f\nforeign_ticks=%.0f\n", resident, foreign
        }'
    exit 0
) 2>/dev/null
