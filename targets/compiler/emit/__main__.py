"""The compiler's process: an order on standard input, and the files to write as arguments."""

import pickle
import sys
from pathlib import Path

from targets.compiler.emit.module import write

write(pickle.load(sys.stdin.buffer), [Path(name) for name in sys.argv[1:]])
