"""Imported only under torch.compile, since it loads the compiler, which takes a second or two."""

import torch

from . import _torch

# The front end keeps the call whole. The back end runs it on fake tensors, and finds the operator.
evaluate = torch.compiler.allow_in_graph(_torch.evaluate)
