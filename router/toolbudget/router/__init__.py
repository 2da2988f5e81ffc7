"""Synchronous routing over an immutable snapshot, which is swapped whole on change."""

from toolbudget.router.options import Options
from toolbudget.router.router import Router

__all__ = ["Options", "Router"]
