# Loads a topic's ECS events into a real OpenSearch. It needs micromamba, and is no part of `test`.
OPENSEARCH := $(ATRACE_CACHE)/opensearch-3.5

.PHONY: test-siem
test-siem: e2e-ready $(call needs,kafka) | $(OPENSEARCH)/bin/opensearch
	@ATRACE_OPENSEARCH=$(OPENSEARCH) $(VENV)/bin/pytest -v tests/siem

$(OPENSEARCH)/bin/opensearch:
	@command -v micromamba >/dev/null || \
		{ echo "test-siem needs micromamba, to install OpenSearch from conda-forge" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(OPENSEARCH) --channel conda-forge 'opensearch=3.5'
