# shellcheck shell=sh disable=SC2154,SC2034,SC2016
# Start a container in a VM, by running a container platform's own script there.

in_vm=/run/sbcvirt/self/nested

# nest N SCRIPT: run this on the board. Afterwards, commands for guest N run in the container. Only the
# clean-up script still runs in the VM.
nest() {
    unless_stopped
    printf '%s\n' "$2" | sh "$spool/guest.$1" sh -c 'cat >/run/nest && exec sh -u /run/nest </dev/null' \
        >>"$1.mount" || exit
    prepend "$spool/guest.$1" "[ -n \"\${SBCVIRT_OUTER:-}\" ] || set -- sh $in_vm/guest.1 \"\$@\""
    prepend "$spool/guest.$1.tidy" 'export SBCVIRT_OUTER=yes'
}

prepend() {
    { printf '%s\n' "$2" && cat "$1"; } >"$1.new" && mv "$1.new" "$1" || exit
}

# In the VM: set the variables of a session and its job. Nothing is undone there, since the whole VM is
# removed.
enter_vm() {
    # shellcheck disable=SC1091
    . /sbcvirt/library
    work=/sbcvirt scratch=/sbcvirt/scratch spools=/run/sbcvirt spool=$in_vm job=$in_vm/1
    mkdir -p "$job" "$scratch" && cd "$job" && : >"$spool/launched" && ln -s ../work "$scratch/1" || exit
}

leave_vm() {
    # Copy the facts that were found at the VM's boot into the container, where proof.sh reads them.
    (cd /run && tar -cf - sbcvirt-*) | sh "$spool/guest.1" sh -c 'mkdir -p /run && tar -C /run -xf -' || exit
    cat 1.mount
}
