"""Compiles kernels when they are first launched, and launches them: captured values, devices, memory and staging."""

from .. import _native
from .._language import errors, functions, values
from . import capture, compile_log, launch, matrix_probe, probe, repacking, reports

_native.set_callbacks(
    launch=launch.launch,
    new_capture=capture.Capture,
    new_log_entry=compile_log.Entry,
    repack=repacking.repacked,
    measure_features=probe.measure,
    measure_matrix_unit=matrix_probe.measure,
    snapshot=values.snapshot,
    is_same=values.is_same,
    weak_reference=values.weak_reference,
    compile_error=errors.CompileError,
    internal_error=reports.internal_error,
    device_error=errors.DeviceError,
    barrier_error=errors.BarrierError,
    race_error=reports.race_error,
    not_a_kernel=functions.not_a_kernel,
    fault=reports.fault,
    loops_cut_short=reports.loops_cut_short,
    first_fault=reports.first_fault,
    show_prints=reports.show_prints,
    has_no_next_wait=reports.has_no_next_wait,
)
