def compile_kernels() -> None:
    raise NotImplementedError
