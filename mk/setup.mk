# What a target needs is installed first: it depends on $(call needs,PURPOSE...), where a purpose
# is a list in tools/dependencies. SETUP=no leaves the system's packages alone.
SETUP ?= yes
export ATRACE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/atrace
VENV := $(BUILD)/venv

$(BUILD)/setup/%: tools/dependencies/%.txt
	@mkdir -p $(@D)
	@$(if $(filter no,$(SETUP)),true,flock $(@D) tools/setup $*)
	@touch $@

$(BUILD)/setup/python: tools/dependencies/python.txt tools/dependencies/requirements.txt
	@mkdir -p $(@D)
	@flock $(@D) tools/setup python
	@ln -sfn $(ATRACE_CACHE)/venv $(VENV)
	@touch $@

$(BUILD)/generated/commands.def $(BPF_OBJECTS): | $(call needs,build)
