Export:
	- &a {type: kafka, brokers: "a:1 b:2"}
	- {<<: *a, format: journal}
