keel_flat_program(hello hello.c)
keel_flat_program(counter counter.c)
