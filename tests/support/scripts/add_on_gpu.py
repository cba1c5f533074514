"""Adds 2 to 40 on the first GPU that NVIDIA's driver shows, and needs nothing but that driver."""

import ctypes

# The driver compiles this for whichever GPU it has.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry add_two(.param .u64 cell) {
    .reg .u64 %address;
    .reg .u32 %number;
    ld.param.u64 %address, [cell];
    ld.u32 %number, [%address];
    add.u32 %number, %number, 2;
    st.u32 [%address], %number;
    ret;
}
"""
NO_DEVICE = 100


def add_on_gpu():
    """Return 42 as a GPU computed it, or None if the driver shows no GPU."""
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        status = getattr(cuda, name)(*arguments)
        assert status == 0, "{} returned {}".format(name, status)

    if cuda.cuInit(0) == NO_DEVICE:
        return None

    context, module, kernel, cell = (ctypes.c_void_p() for _ in range(4))
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), KERNEL)
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"add_two")

    number, size = ctypes.c_uint32(40), ctypes.c_size_t(4)
    call("cuMemAlloc_v2", ctypes.byref(cell), size)
    call("cuMemcpyHtoD_v2", cell, ctypes.byref(number), size)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(cell))
    one_thread = (1, 1, 1, 1, 1, 1)
    call("cuLaunchKernel", kernel, *one_thread, 0, None, parameters, None)
    call("cuMemcpyDtoH_v2", ctypes.byref(number), cell, size)
    return number.value
