# shellcheck shell=sh
# Build a guest's root folder from the board's own packages: it needs no network, and guests get
# exactly the tool versions that native runs use. The folder grows as experiments need more.

# Print each program's package, or its path if no package owns it.
owners() {
    # VMs need dropbear. If the board has it, containers get it too, so that all guests have the same root.
    # Where the board has gnudd, the dd benchmark runs that.
    # The BLAS that the board has chosen may be one that no package depends on.
    paths=$(for program in sh cat grep sed awk find tar gzip dropbear gnudd "$@" \
        $([ $# = 0 ] || ldd "$@" 2>/dev/null | grep -o '/[^ ]*/libblas[^ ]*'); do
        case $program in /*) path=$program ;; *) path=$(command -v "$program") || continue ;; esac
        printf '%s\n' "$path" "$(readlink -f "$path")"
        [ ! -L "$path" ] || printf '\n%s\n' "$path" # a link may have a package of its own, as gcc has
    done)
    # One query for all, since each reads the whole database.
    printf '%s\n' "$paths" | sed -n 'n; p; s#^/usr##p' | tr '\n' '\000' | xargs -0 dpkg-query -S 2>/dev/null |
        paths=$paths awk '
            !/^(local )?diversion/ { file = substr($0, index($0, ": /") + 2); sub(/[:,].*/, ""); owner[file] = $0 }
            END {
                for (i = split(ENVIRON["paths"], path, "\n"); i > 0; i -= 2) {
                    old = substr(path[i], 5)
                    print (path[i] in owner) ? owner[path[i]] : (old in owner) ? owner[old] : path[i - 1]
                }
            }'
}

# missing_from IMAGE PROGRAM...: "KiB name version" of each package or unpackaged program to copy.
missing_from() {
    contents=$1/.contents
    shift
    # A run needs setsid, but not the rest of its large package.
    wanted=$(owners "$@"; command -v setsid)
    {
        dpkg-query -W -f '${db:Status-Status}|${Package}|${binary:Package}|${Version}|${Installed-Size}|${Provides}|${Pre-Depends},${Depends}\n' |
            awk -F '|' -v wanted="$(printf '%s\n' "$wanted" | grep -v '^/' | tr '\n' ,)" '
                function names(text, into) { gsub(/\([^)]*\)|:[a-z0-9]+| /, "", text); return split(text, into, /[,|]/) }
                $1 == "installed" {
                    lines[$2] = lines[$2] ($5 + 0) " " $3 " " $4 "\n"
                    for (field = 7; field <= NF; field++) needs[$2] = needs[$2] "," $field
                    for (i = names($6, virtual); i > 0; i--) provider[virtual[i]] = $2
                }
                END {
                    for (last = names(wanted, queue); done++ < last;) {
                        name = queue[done]
                        if (!(name in lines)) name = provider[name]
                        if (name == "" || seen[name]++) continue
                        printf "%s", lines[name]
                        for (i = names(needs[name], more); i > 0; i--) queue[++last] = more[i]
                    }
                }'
        printf '%s\n' "$wanted" | grep '^/' | while IFS= read -r path; do
            printf '%s %s %s\n' "$(du -kL "$path" | cut -f 1)" "$path" "$(md5sum <"$path" | cut -d ' ' -f 1)"
        done
    } | if [ -f "$contents" ]; then grep -vxFf "$contents"; else cat; fi
    return 0
}

# build_image IMAGE PROGRAM...
build_image() {
    image=$1
    missing=$(missing_from "$@")
    [ -n "$missing" ] || return 0
    (mkdir -p "$image" && cd "$image" && mkdir -p etc root run tmp var/tmp && chmod 1777 tmp var/tmp) || exit
    for top in bin sbin lib lib32 lib64 libx32; do
        [ ! -L "/$top" ] || { mkdir -p "$image/usr/$top" && ln -sfn "usr/$top" "$image/$top"; }
    done
    printf '%s\n' "$missing" | sed 's/^[^ ]* //; s/ [^ ]*$//' >.names
    {
        grep -v '^/' .names | xargs -r dpkg-query -L | grep -vE '^/usr/share/(doc|man|info|locale)/'
        grep '^/' .names | while IFS= read -r path; do
            { printf '%s\n' "$path" && ldd "$path" 2>/dev/null | grep -o '/[^ ]*'; } |
                while IFS= read -r file; do
                    # For an alternative, such as BLAS, also copy the link of the same name beside the real
                    # file.
                    real=$(readlink -f "$file") && printf '%s\n' "$file" "$real" "${real%/*}/${file##*/}"
                done
        done
        # 32-bit Raspberry Pi OS preloads its own memcpy; without it, guests would only seem slower.
        if [ -s /etc/ld.so.preload ]; then
            echo /etc/ld.so.preload
            # shellcheck disable=SC2013
            for file in $(sed 's/\${*[A-Z]*}*/*/g' /etc/ld.so.preload); do echo "$file" && readlink -f "$file"; done
        fi
        # Packages make these at install time, and do not list them.
        find /etc/ld.so.cache /etc/alternatives ! -type d
        echo /etc/protocols # programs look TCP up there, without depending on its package
        find /usr/bin /usr/sbin /usr/lib -maxdepth 2 -lname '/etc/alternatives/*'
    } | sort -u | while IFS= read -r file; do
        case $file in /bin | /sbin | /lib | /lib32 | /lib64 | /libx32) continue ;; esac
        if [ -f "$file" ] || [ -L "$file" ]; then printf '.%s\n' "$file"; fi
    done >.files
    { tar -C / --no-recursion --hard-dereference -cf - -T "$PWD/.files" || : >.failed; } |
        tar -C "$image" -xpf - && [ ! -f .failed ] || exit 1
    echo 'root:x:0:0:root:/root:/bin/sh' >"$image/etc/passwd"
    echo 'root:x:0:' >"$image/etc/group"
    echo '127.0.0.1 localhost' >"$image/etc/hosts"
    # Sync first, so that after a crash the list never names files that were not written.
    sync -f "$image"
    # Remove a package's older line. Otherwise, going back to that version would copy nothing.
    { [ ! -f "$image/.contents" ] || awk 'NR == FNR { new[$1]; next } !($2 in new)' .names "$image/.contents"
        printf '%s\n' "$missing"; } >"$image/.contents.new" && mv "$image/.contents.new" "$image/.contents"
}

# note_root_checksum FOLDER: write down a checksum of the user's root. For a large file, only the size counts.
# Times are left out, so that a copy of the folder has the same checksum.
note_root_checksum() {
    # shellcheck disable=SC2154
    (
        cd "$1/" || exit
        set -- . -xdev \( -path ./proc -o -path ./sys -o -path ./dev -o -path ./run -o -path ./tmp \
            -o -path ./var/tmp -o -path ./var/log \) -prune -o
        find "$@" -type f -size -16385 -print0 | xargs -0 md5sum
        find "$@" \( -type l -o -type f -size +16384 \) -print0 | xargs -0 -r ls -ldn |
            awk '{ print $5, substr($0, index($0, " ./")) }'
    ) 2>/dev/null | LC_ALL=C sort | md5sum | cut -c 1-12 >"$spool/root.checksum"
}
