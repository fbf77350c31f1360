# shellcheck shell=sh
# Print the facts that decide which packages and options containers can use. Nothing here changes the board.

! command -v dockerd >/dev/null || echo docker=yes
! command -v podman >/dev/null || echo podman=yes
[ ! -d /sys/kernel/security/apparmor ] || echo apparmor=yes
! grep -qs Y /sys/module/apparmor/parameters/enabled || echo apparmor_on=yes
