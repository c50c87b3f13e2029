include $(BR2_EXTERNAL_DOVETRACE_PATH)/package/dovetrace-agent/dovetrace-agent.mk
