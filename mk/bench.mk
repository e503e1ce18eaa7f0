# make bench [ROWS="storm readers"] [QUICK=1] [PEER=auditd] [SIGMA=FOLDER]; see docs/performance.md.
.PHONY: bench
bench: e2e-ready $(call needs,bench kafka)
	@ATRACE_TEST_BUILD=$(BUILD) $(VENV)/bin/python tests/bench/run $(if $(QUICK),--quick) \
		$(addprefix --peer ,$(PEER)) $(addprefix --sigma ,$(SIGMA)) $(ROWS)
