from workloads.imagery.scene import encoded
from workloads.outputs import write_file


def write_rgb(path, rgb):
    write_file(path, encoded(rgb, path.suffix))
