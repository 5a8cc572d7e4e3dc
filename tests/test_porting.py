"""The tables of names in the porting guide are true, and leave out no public name of numba-vulkan or numba-dpex."""

import operator
import re
from pathlib import Path

import pytest

import lapilli as lp

GUIDE = (Path(__file__).parents[1] / "docs/porting.md").read_text()
# The `__all__` of numba-vulkan 0.1.0, and those of numba-dpex 0.23.0 and its `kernel_api`.
PUBLIC = {
    "numba-vulkan": """
        CompiledKernel DeviceArray SpirvCodegenError VulkanDispatcher VulkanPerformanceWarning VulkanPrecisionWarning
        VulkanSupportError VulkanUnsupportedError VulkanValidationWarning atomic autotune barrier device_array
        device_array_like event event_elapsed_time get_device global_id group_id jit list_devices local local_id
        local_size num_groups pinned_array select_device shared stream subgroup synchronize syncthreads to_device
    """,
    "numba-dpex": """
        DpctlSyclEvent DpctlSyclQueue DpnpNdArray IntEnumLiteral KernelDispatcherType NdRange NdRangeType Range RangeType
        USMNdArray b1 bool_ boolean call_kernel call_kernel_async device_func double dpjit f4 f8 float32 float64 float_
        i4 i8 int32 int64 kernel none prange u4 u8 uint32 uint64 usm_ndarray void
        kernel_api.AddressSpace kernel_api.AtomicRef kernel_api.Group kernel_api.Item kernel_api.LocalAccessor
        kernel_api.MemoryOrder kernel_api.MemoryScope kernel_api.NdItem kernel_api.NdRange kernel_api.PrivateArray
        kernel_api.Range kernel_api.atomic_fence kernel_api.call_kernel kernel_api.group_barrier
    """,
}


def section(peer):
    return GUIDE.split(f"\n## From {peer}\n")[1].split("\n## ")[0]


def listed(text, heading):
    """Each name in the first column of the tables with this heading, and the last cell of its row."""
    tables = re.findall(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    rows = [line.split("|")[1:-1] for table in tables for line in table.splitlines()]
    return {name: row[-1].strip() for row in rows for name in re.findall(r"`(.+?)`", row[0])}


@pytest.mark.parametrize("peer", PUBLIC)
def test_every_public_name_is_listed(peer):
    names = listed(section(peer), "Working") | listed(section(peer), "Refused")
    assert set(PUBLIC[peer].split()) - {*names, *(name.partition(".")[0] for name in names)} == set()


@pytest.mark.parametrize("peer", PUBLIC)
def test_a_working_name_exists(peer):
    assert all(value is not None for value in operator.attrgetter(*listed(section(peer), "Working"))(lp))


@pytest.mark.parametrize("name, instead", listed(section("numba-dpex"), "Refused").items())
def test_a_refused_name_gives_its_alternative(name, instead):
    with pytest.raises(AttributeError, match=re.escape(instead)):
        getattr(lp, name)
