SUMMARY = "The board's end of the dovetrace latency tracer"
DESCRIPTION = "Reads Cobalt or PREEMPT_RT tracepoints and streams them over serial or a socket."
SECTION = "devel"
LICENSE = "Apache-2.0 | MIT"
LIC_FILES_CHKSUM = "\
    file://LICENSE-APACHE;md5=3b83ef96387f14655fc854ddc3c6bd57 \
    file://LICENSE-MIT;md5=d19ea4d538c1e08904dd1abd49baa213 \
"

SRC_URI = "file://${DOVETRACE_DIST}/${BP}.tar.gz"

inherit cargo systemd update-rc.d

# The archive brings its own crates.
CARGO_VENDORING_DIRECTORY = "${S}/VENDOR"
CARGO_BUILD_FLAGS += "--package dovetrace-agent"

# The service runs only where this is set, for instance to "--serial /dev/ttyS1".
DOVETRACE_ARGS ??= ""

INITSCRIPT_NAME = "dovetrace-agent"
INITSCRIPT_PARAMS = "defaults 90"
SYSTEMD_SERVICE:${PN} = "dovetrace-agent.service"
SYSTEMD_AUTO_ENABLE = "${@'enable' if d.getVar('DOVETRACE_ARGS') else 'disable'}"

do_install:append() {
    install -D -m 0755 ${S}/services/S90dovetrace-agent ${D}${sysconfdir}/init.d/dovetrace-agent
    install -D -m 0644 ${S}/services/dovetrace-agent.service ${D}${systemd_system_unitdir}/dovetrace-agent.service
    install -d ${D}${sysconfdir}/default
    echo 'ARGS="${DOVETRACE_ARGS}"' > ${D}${sysconfdir}/default/dovetrace-agent
}

CONFFILES:${PN} += "${sysconfdir}/default/dovetrace-agent"
