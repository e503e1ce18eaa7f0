# Files that are compiled into the programs: each .inc is their bytes as a C initialiser.
EMBEDDED := $(BUILD)/generated/built_in_rules.inc
generated: $(EMBEDDED)

$(BUILD)/generated/built_in_rules.inc: $(sort $(wildcard collector/detect/rules/*.yml))

$(EMBEDDED):
	@mkdir -p $(@D)
	@od -An -v -tx1 $^ | sed "s/ \(..\)/'\\\\x\1',/g" >$@
