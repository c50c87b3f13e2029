SUMMARY = "The kernel probe of the dovetrace latency tracer"
DESCRIPTION = "Records for a fraction of the time that tracefs adds to a wake-up."
SECTION = "kernel/modules"
LICENSE = "GPL-2.0-only | MIT"
LIC_FILES_CHKSUM = "\
    file://LICENSE-GPL-2.0;md5=b234ee4d69f5fce4486a80fdaf4a4263 \
    file://LICENSE-MIT;md5=d19ea4d538c1e08904dd1abd49baa213 \
"

SRC_URI = "file://${DOVETRACE_DIST}/dovetrace-agent-${PV}.tar.gz"
# Releases before styhead have no UNPACKDIR.
S = "${@d.getVar('UNPACKDIR') or d.getVar('WORKDIR')}/dovetrace-agent-${PV}/agent/probe"

inherit module

KERNEL_MODULE_AUTOLOAD += "dovetrace_probe"
