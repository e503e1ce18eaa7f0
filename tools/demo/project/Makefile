greet: greet.c
	$(CC) -O2 -o $@ $<
