"""Tells `torch.compile` not to look inside a call. It is apart, since importing the compiler takes a second."""

import torch

from . import _torch

record = torch.compiler.allow_in_graph(_torch.record_call)
