# SPDX-License-Identifier: GPL-2.0
# A workload for the oracle: writes some assembly files, assembles them and makes a library.
OUT := $(shell mktemp -d)
OBJECTS := $(patsubst %,$(OUT)/%.o,one two three four)

$(OUT)/library.a: $(OBJECTS)
	ar rc $@ $^

$(OUT)/%.o: $(OUT)/%.s
	as -o $@ $<

$(OUT)/%.s:
	printf '.global $*\n$*: ret\n' >$@
