"""Runs real programs under weft, for tests and benchmarks. Start with `Sandbox`."""

from .network import Host, Network
from .process import Process, ProgramError, wait_until
from .sandbox import Sandbox
from .traffic import Traffic

__all__ = ["Host", "Network", "Process", "ProgramError", "Sandbox", "Traffic", "wait_until"]
