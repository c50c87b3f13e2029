# shellcheck shell=bash disable=SC2154 # `run` sources this file and shares its variables.
# The board's kernel and initramfs.

unpack() { "$project/scripts/debian-unpack" "$@"; }

add_debian_kernel() {
    local files
    files=$(unpack "kernel-$debian-$arch" "$debian_arch" \
        "/^linux-image-${debian//./\\.}\\.[0-9][^r]*-$flavour\$/" -- './boot/vmlinuz-*' '*/e1000.ko*')
    kernel=$(echo "$files"/boot/vmlinuz-*)
    find "$files" -name 'e1000.ko*' -exec xz -dcf {} + > "$root/lib/e1000.ko"
    [[ $arch != x86_64 ]] || decompress_kernel "$files/vmlinux"
}

# An emulated CPU takes seconds to do this, and QEMU can boot the ELF inside a bzImage directly.
decompress_kernel() {
    local setup_sectors offset length
    if [[ ! -f $1 ]]; then
        # The boot protocol's header gives the place of the payload, less 4 bytes that hold its size.
        setup_sectors=$(od -An -j $((0x1f1)) -N1 -tu1 "$kernel")
        read -r offset length < <(od -An -j $((0x248)) -N8 -tu4 "$kernel")
        dd if="$kernel" iflag=skip_bytes,count_bytes skip=$(((setup_sectors + 1) * 512 + offset)) \
            count=$((length - 4)) bs=1M status=none | zstd -dq > "$1.$$"
        mv "$1.$$" "$1"
    fi
    kernel=$1
}

add_file() {
    local from=$1 to=${2:-/usr/bin/} library
    [[ -e $from ]] || fail "no file at $from"
    [[ $to != */ ]] || to+=$(basename "$from")
    mkdir -p "$root/$(dirname "$to")"
    cp -RLT "$from" "$root/$to"
    [[ $arch == x86_64 && -f $from && -x $from ]] || return 0
    for library in $(ldd "$from" 2> /dev/null | grep -o '/[^ ]*'); do
        # The board mounts a tmpfs on /tmp, which would hide a library there.
        if [[ $library == /tmp/* ]]; then to=/lib/${library##*/}; else to=$library; fi
        install -D "$library" "$root/$to"
    done
}

add_dropbear() {
    [[ -x /usr/sbin/dropbear ]] || fail "dropbear is missing; scripts/install-tools installs it"
    add_file /usr/sbin/dropbear
    rm -f "$dir"/ssh_key* "$dir/known_hosts"
    ssh-keygen -q -t ed25519 -N '' -C virtual -f "$dir/ssh_key"
    install -D -m 600 "$dir/ssh_key.pub" "$root/root/.ssh/authorized_keys"
    mkdir -p "$root/etc/dropbear"
    dropbearkey -t ed25519 -f "$root/etc/dropbear/dropbear_ed25519_host_key" > /dev/null 2>&1
    respawn "/usr/bin/dropbear -F -s -p 0.0.0.0:22"
}

respawn() { echo "$1" >> "$root/etc/services.list"; }

add_services() {
    respawn "/bin/nc -ll -p 7421 -e /sbin/serve-command"
    [[ $uart != getty ]] || respawn "/bin/getty -L 115200 $uart_device vt100"
    [[ $agent != none ]] || return 0
    respawn "/usr/bin/dovetrace-agent --listen 0.0.0.0:7420 --key-file /etc/dovetrace.key$agent_args"
    [[ $uart != agent ]] || respawn "/usr/bin/dovetrace-agent --serial /dev/$uart_device$agent_args"
}

build_image() {
    local busybox extra
    root=$dir/root
    rm -rf "$root"
    mkdir -p "$root"/{bin,dev,lib,proc,root,run,sys,tmp,usr/bin,var}
    cp -R "$here/root/." "$root"
    busybox=$(unpack "busybox-$arch" "$debian_arch" busybox-static -- '*/bin/busybox')
    find "$busybox" -name busybox -exec cp {} "$root/bin" \;
    ln -s busybox "$root/bin/sh"
    [[ -n $kernel ]] || add_debian_kernel

    (umask 077; od -An -N32 -tx1 /dev/urandom | tr -dc 0-9a-f > "$dir/key")
    install -m 600 "$dir/key" "$root/etc/dovetrace.key"
    # Apart from the agent's, which `deploy --service` replaces.
    install -m 600 "$dir/key" "$root/etc/command.key"
    "$compiler" -O1 -g -Wall -Wextra -Werror -static -pthread -fno-omit-frame-pointer \
        -o "$root/usr/bin/rt-loop" "$here/rt-loop.c"
    if [[ -z $agent ]]; then
        echo "Building the agent, which takes a minute or more the first time." >&2
        agent=$("$project/scripts/cross-build" --static "$arch")
    fi
    [[ $agent == none ]] || add_file "$agent" /usr/bin/dovetrace-agent
    for extra in "${extras[@]}"; do
        if [[ $extra == *:/* ]]; then add_file "${extra%:/*}" "/${extra##*:/}"; else add_file "$extra"; fi
    done
    [[ -z $ssh ]] || add_dropbear
    if [[ -n $script ]]; then
        add_file "$script" /etc/script
        respawn "/sbin/run-script /dev/$uart_device"
    else
        add_services
    fi

    chmod -R go-w "$root"
    (umask 077; cd "$root" && find . | cpio --quiet -o -H newc -R 0:0 > "$dir/initramfs.cpio")
}
