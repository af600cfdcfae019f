# Programs for the microkernel. Each becomes build/examples/microkernel/NAME.flat.
foreach(name hello length counter)
  keel_flat_program(${name} ${name}.c)
  add_dependencies(command flat-${name})
endforeach()
