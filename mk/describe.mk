# What is written from the event table and from the commands' descriptions.
$(BUILD)/describe/%: $(BUILD)/objects/tools/describe/%.o $(BUILD)/libatrace.a
	@echo "  LINK  $@"
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

# These two are committed; a test checks that they are current.
.PHONY: reference
reference: $(BUILD)/describe/events
	$< schema >schemas/event.schema.json
	$< page >docs/events.md

e2e-ready: $(BUILD)/describe/events
