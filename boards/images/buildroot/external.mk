include $(BR2_EXTERNAL_DOVETRACE_PATH)/package/dovetrace-agent/dovetrace-agent.mk
include $(BR2_EXTERNAL_DOVETRACE_PATH)/package/dovetrace-probe/dovetrace-probe.mk
