"""Fuses tensor programs into fast, reproducible kernels for GPUs and CPUs."""

from surefuse import _native
from surefuse._check import check as check
from surefuse._check_result import CheckResult as CheckResult
from surefuse._functions import *  # noqa: F403
from surefuse._jit import jit as jit
from surefuse._load import load as load
from surefuse._native import Error as Error
from surefuse._native import InternalError as InternalError
from surefuse._report import Report as Report
from surefuse._report import report as report
from surefuse._simulate import simulate as simulate
from surefuse._tracing import Size as Size
from surefuse._tracing import Tensor as Tensor

__version__ = _native.version
