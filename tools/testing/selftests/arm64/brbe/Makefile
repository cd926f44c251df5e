# SPDX-License-Identifier: GPL-2.0

TEST_GEN_PROGS := brbe_open brbe_filters brbe_fields brbe_history brbe_gaps \
		  brbe_isolation brbe_power

LOCAL_HDRS := $(wildcard *.h)
LDLIBS += -lpthread

include ../../lib.mk

LIB_OBJS := $(patsubst %,$(OUTPUT)/%.o,check elf_image event harness machine \
	    task walk walk_code)
EXTRA_CLEAN += $(LIB_OBJS)

$(OUTPUT)/%.o: %.c $(LOCAL_HDRS)
	$(call msg,CC,,$@)
	$(Q)$(COMPILE.c) $< -o $@

$(OUTPUT)/walk_code.o: walk_code.S walk_layout.h
	$(call msg,AS,,$@)
	$(Q)$(COMPILE.S) $< -o $@

$(TEST_GEN_PROGS): $(LIB_OBJS)
$(OUTPUT)/brbe_fields: fields_code.S
