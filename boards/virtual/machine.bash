# shellcheck shell=bash disable=SC2154,SC2034 # `run` sources this file and shares its variables.
# The emulated hardware, and the ways to reach it.

describe_machine() {
    case $arch in
        x86_64)
            debian_arch=amd64 flavour=rt-amd64 compiler=gcc qemu=qemu-system-x86_64
            console=ttyS0 uart_device=ttyS1
            hardware=(-machine pc -device 'isa-serial,chardev=uart,index=1')
            # Without instruction counting, a busy host can make the kernel measure the TSC's rate
            # many times wrong. With it, the watchdog would distrust a TSC that is exact.
            local tsc=unstable
            [[ -z $icount ]] || tsc=reliable
            # Under instruction counting, EVL hangs at boot if the kernel may use the HPET.
            [[ -z $icount || -z $kernel ]] || append="hpet=disable $append"
            append="tsc=$tsc no_timer_check $append"
            ;;
        aarch64)
            debian_arch=arm64 flavour=rt-arm64 compiler=aarch64-linux-gnu-gcc qemu=qemu-system-aarch64
            console=ttyAMA0 uart_device=ttyS0
            hardware=(-machine virt -cpu cortex-a72 -device 'pci-serial,chardev=uart')
            ;;
        armv7)
            debian_arch=armhf flavour=rt-armmp compiler=arm-linux-gnueabihf-gcc qemu=qemu-system-arm
            console=ttyAMA0 uart_device=ttyS0
            hardware=(-machine 'virt,highmem=off' -cpu cortex-a15 -device 'pci-serial,chardev=uart')
            ;;
        *) fail "--arch takes x86_64, aarch64 or armv7" ;;
    esac
}

start_machine() {
    local forwards="hostfwd=tcp:127.0.0.1:$port-:7420,hostfwd=tcp:127.0.0.1:0-:7421"
    local line=pty,id=uart
    [[ -z $ssh ]] || forwards+=,hostfwd=tcp:127.0.0.1:0-:22
    [[ -z $script ]] || line=file,id=uart,path=script.log
    cd "$dir" || exit
    rm -f monitor.in monitor.out uart
    : > console.log
    mkfifo monitor.in monitor.out
    # noirqdebug: an emulated UART is never busy, so PREEMPT_RT takes 100 kB of output for a stuck IRQ.
    # --pdeathsig: the machine goes with this script even when that is killed outright.
    setpriv --pdeathsig TERM timeout --foreground "$time_limit" \
        "$qemu" -accel tcg -nodefaults -display none -smp "$cpus" -m $((512 + 8 * cpus)) \
        ${icount:+-icount "$icount"} ${script:+-no-reboot} \
        -kernel "$kernel" -initrd initramfs.cpio \
        -append "console=$console quiet panic=-1 mitigations=off noirqdebug cryptomgr.notests $append" \
        -serial file:console.log -chardev "$line" "${hardware[@]}" -monitor pipe:monitor \
        -netdev "user,id=net,restrict=on,$forwards" -device e1000,netdev=net,romfile= \
        < /dev/null > qemu.log 2>&1 &
    machine=$!
    trap 'kill "$machine" 2> /dev/null || true; rm -f uart' EXIT
    trap 'exit 0' INT TERM
}

stopped() {
    tail -n 30 qemu.log console.log >&2
    fail "$1"
}

finish_script() {
    local status='' running=yes
    # The board is switched off from here, since a kernel can hang as it stops its other CPUs.
    while [[ -z $status && -n $running ]]; do
        sleep 0.2
        kill -0 "$machine" 2> /dev/null || running=''
        status=$(sed -n 's/^script ended: \([0-9]*\)\..*/\1/p' console.log)
    done
    [[ -n $status ]] || wait "$machine" || stopped "QEMU failed or ran out of time"
    cat script.log
    [[ -n $status ]] || stopped "the board stopped before the script ended"
    exit "$status"
}

# Asks QEMU's monitor which of this machine's ports lead to the board's.
read_forwarded_ports() {
    local kind from to
    exec 6<> monitor.in 7<> monitor.out
    printf 'info usernet\ninfo status\n' >&6
    while read -r -t 120 kind _ _ from _ to _ <&7 && [[ $kind != VM ]]; do
        [[ $kind == 'TCP[HOST_FORWARD]' ]] && forwarded[to]=$from
    done
    [[ -n ${forwarded[7420]:-} ]] || stopped "QEMU's monitor does not answer"
}

write_ssh_config() {
    cat > ssh_config <<TEXT
Host virtual
    HostName 127.0.0.1
    Port ${forwarded[22]}
    User root
    IdentityFile "$dir/ssh_key"
    IdentitiesOnly yes
    UserKnownHostsFile "$dir/known_hosts"
    StrictHostKeyChecking accept-new
    LogLevel ERROR
TEXT
    mkdir -p bin
    # The last run's may be first on PATH by now, and the new one would then call itself.
    rm -f bin/ssh
    printf '#!/bin/bash\nexec %q -F %q "$@"\n' "$(command -v ssh)" "$dir/ssh_config" > bin/ssh
    chmod +x bin/ssh
}

publish_links() {
    until grep -q '^board is up' console.log; do
        kill -0 "$machine" 2> /dev/null || stopped "the board did not boot"
        sleep 0.2
    done
    forwarded=()
    read_forwarded_ports
    ln -s "$(grep -o '/dev/pts/[0-9]*' qemu.log)" uart
    echo "${forwarded[7420]}" > agent.port
    echo "${forwarded[7421]}" > command.port
    [[ -z $ssh ]] || write_ssh_config

    echo "The emulated $arch board runs. Its files are in $dir."
    [[ $uart != getty ]] || echo "  UART      console:$dir/uart (root, no password)"
    if [[ $agent != none ]]; then
        [[ $uart != agent ]] || echo "  UART      serial:$dir/uart"
        echo "  TCP       tcp:127.0.0.1:${forwarded[7420]} --key-file $dir/key"
    fi
    [[ -z $ssh ]] || echo "  ssh       ssh:root@virtual, with $dir/bin first on PATH"
    echo "  commands  $here/exec --dir $dir COMMAND"
    echo "Ready. Ctrl-C switches it off."
}
