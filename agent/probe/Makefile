# SPDX-License-Identifier: MIT OR GPL-2.0-only
# make KERNEL_SRC=BUILD_FOLDER [ARCH=... CROSS_COMPILE=...]
KERNEL_SRC ?= /lib/modules/$(shell uname -r)/build

modules modules_install clean:
	$(MAKE) -C $(KERNEL_SRC) M=$(CURDIR) $@

.PHONY: modules modules_install clean
