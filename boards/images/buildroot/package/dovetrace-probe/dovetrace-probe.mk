################################################################################
#
# dovetrace-probe
#
################################################################################

DOVETRACE_PROBE_VERSION = 0.1.0
DOVETRACE_PROBE_SOURCE = dovetrace-agent-$(DOVETRACE_PROBE_VERSION).tar.gz
# The folder that holds the archive made by scripts/pack-agent-source.
DOVETRACE_PROBE_SITE = $(BR2_EXTERNAL_DOVETRACE_PATH)/../../../target/dist
DOVETRACE_PROBE_SITE_METHOD = file
DOVETRACE_PROBE_LICENSE = GPL-2.0 or MIT
DOVETRACE_PROBE_LICENSE_FILES = agent/probe/LICENSE-GPL-2.0 agent/probe/LICENSE-MIT
DOVETRACE_PROBE_MODULE_SUBDIRS = agent/probe

define DOVETRACE_PROBE_LINUX_CONFIG_FIXUPS
	$(call KCONFIG_ENABLE_OPT,CONFIG_FTRACE)
	$(call KCONFIG_ENABLE_OPT,CONFIG_ENABLE_DEFAULT_TRACERS)
endef

define DOVETRACE_PROBE_INSTALL_TARGET_CMDS
	mkdir -p $(TARGET_DIR)/etc/modules-load.d
	echo dovetrace_probe > $(TARGET_DIR)/etc/modules-load.d/dovetrace-probe.conf
endef

$(eval $(kernel-module))
$(eval $(generic-package))
