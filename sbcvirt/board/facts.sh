# shellcheck shell=sh
# Print a board's facts as key=value lines. Nothing here changes the board. Needs limits.sh and media.sh.

login_facts() {
    echo "system=$(uname -s)"
    echo "uid=$(id -u)"
    echo "sudo=$(command -v sudo)"
    echo "ssh=${SSH_CONNECTION:-}"
}

# board_facts WORKDIR
board_facts() {
    echo "architecture=$(uname -m)"
    echo "kernel=$(uname -r)"
    # uname knows only the kernel. The fifth byte of a program is 1 if it is 32-bit, and 2 if it is 64-bit.
    { tr '\000\001\002' '\n12' </bin/sh | sed -n 's/^.ELF1.*/word_bits=32/p; s/^.ELF2.*/word_bits=64/p; q'; } 2>/dev/null
    # This shell's size in bytes and in pages. Small boards have neither getconf nor smaps.
    print_file own_stat /proc/self/stat
    print_file own_pages /proc/self/statm
    print_file boot /proc/sys/kernel/random/boot_id
    for file in /sys/class/dmi/id/product_name /tmp/sysinfo/model /proc/device-tree/model; do
        [ ! -s "$file" ] || echo "model=$(tr -d '\000' <"$file")"
    done
    for file in /etc/machine-id /proc/device-tree/serial-number; do
        [ ! -s "$file" ] || echo "serial=$(tr -d '\000' <"$file")"
    done
    sed -n 's/^NAME=/os=/p; s/^PRETTY_NAME=/os_release=/p' /etc/os-release 2>/dev/null | tr -d \"\'
    awk '/^Mem(Total|Available|Free):/ { sub(":", "", $1); print $1 "=" $2 }' /proc/meminfo
    print_limits
    cpu_facts
    virtualization_facts
    for program in apt-get opkg apk uci dpkg-query cc gcc lxc-start lxc-attach lxc-stop ip ping awk tar; do
        echo "has.$program=$(command -v "$program")"
    done
    folder_facts "$1"
}

cpu_facts() {
    awk -F '[\t ]*: *' '
        $1 == "processor" { cpu = $2; print "online." cpu "=yes" }
        $1 == "machine" || $1 == "Hardware" { print "machine=" $2 }
        $1 == "Processor" { print "cpu_name.0=" $2 }
        $1 == "model name" || $1 == "cpu model" || $1 == "uarch" { print "cpu_name." cpu "=" $2 }
        $1 == "CPU implementer" { maker = $2 }
        $1 == "CPU part" { print "cpu_part." cpu "=" maker ":" $2 }
        ($1 == "flags" || $1 == "Features") && $2 ~ /(^| )aes( |$)/ { print "aes=yes" }
        $1 == "flags" && $2 ~ /(^| )hypervisor( |$)/ { print "hypervisor_flag=yes" }
    ' /proc/cpuinfo
    for cpu in /sys/devices/system/cpu/cpu[0-9]*; do
        print_file "cpu_khz.${cpu##*cpu}" "$cpu/cpufreq/cpuinfo_max_freq"
        print_file "cpu_capacity.${cpu##*cpu}" "$cpu/cpu_capacity"
        print_file "governor.${cpu##*cpu}" "$cpu/cpufreq/scaling_governor"
        for cache in "$cpu"/cache/index*; do
            print_file "cache.${cpu##*cpu}.${cache##*index}" "$cache/size"
        done
    done
    for flaw in /sys/devices/system/cpu/vulnerabilities/*; do print_file "flaw.${flaw##*/}" "$flaw"; done
    print_file governors /sys/devices/system/cpu/cpu0/cpufreq/scaling_available_governors
}

virtualization_facts() {
    if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
        echo cgroup_version=2
        print_file controllers /sys/fs/cgroup/cgroup.controllers
    else
        for controller in cpuset cpu memory; do
            [ ! -f "/sys/fs/cgroup/$controller/cgroup.procs" ] || mounted="${mounted:-} $controller"
        done
        [ -z "${mounted:-}" ] || printf 'cgroup_version=1\ncontrollers=%s\n' "$mounted"
    fi
    [ ! -c /dev/kvm ] || echo kvm=yes
    print_file hypervisor /sys/hypervisor/type
    # A board that is itself a Xen guest is treated as a bare board. Feature 11 marks Dom0.
    features=$(cat /sys/hypervisor/properties/features 2>/dev/null)
    [ $((0x${features:-0} >> 11 & 1)) = 0 ] || echo dom0=yes
    echo "pids=$(readlink /proc/self/ns/pid)"
    print_file vendor /sys/class/dmi/id/sys_vendor
    print_file clocks /sys/devices/system/clocksource/clocksource0/available_clocksource
    ! command -v systemd-detect-virt >/dev/null || echo "detected=$(systemd-detect-virt --vm)"
    # On Arm, only the boot log tells QEMU with KVM from QEMU alone.
    ! dmesg 2>/dev/null | grep -q 'KVM: hypervisor services detected' || echo detected=kvm
}

folder_facts() {
    if [ -n "$1" ]; then
        parent=$1
    elif [ -w /var/lib ]; then
        parent=/var/lib
    elif [ "$(id -u)" != 0 ] && [ -w "${HOME:-}" ]; then
        parent=$HOME
    else
        parent=/tmp
    fi
    parent=$(cd "$parent" && pwd -P) || { echo "workdir $1 does not exist. Create it, or change workdir in boards.toml." >&2; exit 1; }
    case $parent in
    /var/lib) printf 'work=%s\n' "$parent/sbcvirt" ;;
    *) printf 'work=%s\n' "${parent%/}/.sbcvirt-$(id -u)" ;;
    esac
    if [ -w /run ]; then echo spool=/run/sbcvirt; else echo "spool=/tmp/sbcvirt-spool-$(id -u)"; fi
    print_space "$parent"
}
