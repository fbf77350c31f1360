# shellcheck shell=sh
# Print what kind of system this is and what limits it has. The output of a guest is compared with that of the
# board. Needs limits.sh.

print_proof() {
    print_limits
    print_memory
    print_confinement
    print_file boot /proc/sys/kernel/random/boot_id
    print_file kernel /proc/sys/kernel/osrelease
    echo "pids=$(readlink /proc/self/ns/pid)"
    container=
    [ ! -e /.dockerenv ] || container=docker
    [ ! -e /run/.containerenv ] || container=podman
    case $(tr '\000' ' ' </proc/1/environ) in
    *container=lxc*) container=lxc ;;
    *container=podman*) container=${container:-podman} ;; # a read-only container may not have the file
    esac 2>/dev/null
    echo "container=$container"
    # Later lines override earlier ones: VirtualBox offers KVM's clock too.
    ! grep -qs kvm-clock /sys/devices/system/clocksource/*/available_clocksource || echo hypervisor=kvm
    print_file hypervisor /run/sbcvirt-hypervisor
    ! grep -qs VirtualBox /sys/class/dmi/id/product_name || echo hypervisor=virtualbox
    print_file hypervisor /sys/hypervisor/type
    print_file drivers /run/sbcvirt-drivers
}

print_confinement() {
    while read -r key value; do
        case $key in
        CapBnd:) echo "capabilities=$value" ;;
        Speculation_Store_Bypass:) echo "store_bypass=$value" ;;
        esac
    done </proc/self/status
    print_file apparmor /proc/self/attr/current
    print_file apparmor /proc/self/attr/apparmor/current
    while IFS= read -r line; do
        # shellcheck disable=SC2086
        set -- ${line#*  }
        echo "${line%%  *}=$1 $2"
    done </proc/self/limits
}

print_memory() {
    while read -r key value _; do
        case $key in MemTotal: | MemAvailable: | MemFree: | SwapTotal:) echo "${key%:}=$value" ;; esac
    done </proc/meminfo
}

# print_resident PID...: the KiB of memory that each has.
print_resident() {
    for pid; do sed -n 's/^VmRSS:[^0-9]*\([0-9]*\).*/\1/p' "/proc/$pid/status"; done
}
