"""From the kernel list to machine code. Only `emit` imports TVM's compiler, and it runs in a child process."""
