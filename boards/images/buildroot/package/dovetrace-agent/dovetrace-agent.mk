################################################################################
#
# dovetrace-agent
#
################################################################################

DOVETRACE_AGENT_VERSION = 0.1.0
DOVETRACE_AGENT_SOURCE = dovetrace-agent-$(DOVETRACE_AGENT_VERSION).tar.gz
# The folder that holds the archive made by scripts/pack-agent-source.
DOVETRACE_AGENT_SITE = $(BR2_EXTERNAL_DOVETRACE_PATH)/../../../target/dist
DOVETRACE_AGENT_SITE_METHOD = file
DOVETRACE_AGENT_LICENSE = Apache-2.0 or MIT
DOVETRACE_AGENT_LICENSE_FILES = LICENSE-APACHE LICENSE-MIT
DOVETRACE_AGENT_SUBDIR = agent
DOVETRACE_AGENT_ARGS = $(call qstrip,$(BR2_PACKAGE_DOVETRACE_AGENT_ARGS))

ifneq ($(DOVETRACE_AGENT_ARGS),)
define DOVETRACE_AGENT_INSTALL_SETTINGS
	mkdir -p $(TARGET_DIR)/etc/default
	echo 'ARGS="$(DOVETRACE_AGENT_ARGS)"' > $(TARGET_DIR)/etc/default/dovetrace-agent
endef
DOVETRACE_AGENT_POST_INSTALL_TARGET_HOOKS += DOVETRACE_AGENT_INSTALL_SETTINGS

define DOVETRACE_AGENT_INSTALL_INIT_SYSV
	$(INSTALL) -D -m 0755 $(@D)/services/S90dovetrace-agent \
		$(TARGET_DIR)/etc/init.d/S90dovetrace-agent
endef

define DOVETRACE_AGENT_INSTALL_INIT_SYSTEMD
	$(INSTALL) -D -m 0644 $(@D)/services/dovetrace-agent.service \
		$(TARGET_DIR)/usr/lib/systemd/system/dovetrace-agent.service
endef
endif

$(eval $(cargo-package))
