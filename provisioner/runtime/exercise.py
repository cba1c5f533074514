"""Imports TensorFlow, lists its GPUs, and compares a device's results with the CPU's.

The request comes as JSON on standard input. A line of JSON is printed before and after each step,
so the caller knows which step a crash belongs to.
"""

import ctypes
import importlib
import json
import os
import sys
import traceback
from typing import Any, Callable

# Set by `import_tensorflow`, which is one of the steps.
tf = numpy = None  # type: Any


def report(**fields: object) -> None:
    sys.stdout.write("\n" + json.dumps(fields) + "\n")
    sys.stdout.flush()


def step(name: str, work: Callable[[], object]) -> bool:
    report(starting=name)
    try:
        report(name=name, result=work())
    except Exception:
        report(name=name, error=traceback.format_exc())
        return False
    return True


def import_tensorflow() -> None:
    global tf, numpy
    tf = importlib.import_module("tensorflow")
    getattr(getattr(tf, "keras", None), "layers", None)  # it loads at first use
    numpy = sys.modules.get("numpy")


def report_msvc_runtime() -> None:
    if sys.platform == "win32":
        import _winapi

        kernel = ctypes.WinDLL("kernel32")
        kernel.GetModuleHandleW.restype = ctypes.c_void_p
        handle = kernel.GetModuleHandleW("msvcp140.dll")
        if handle:
            report(msvc=_winapi.GetModuleFileName(handle))


def count_gpus() -> "int | None":
    """None before 1.14, where listing a GPU means starting to use it."""
    try:
        listing = tf.config.experimental.list_physical_devices
    except AttributeError:
        return None
    return len(listing("GPU"))


def driver_runs_kernels() -> bool:
    """A stub or a stand-in may list devices and yet have no way to compute."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.LoadLibraryW.restype = ctypes.c_void_p
        driver = ctypes.CDLL("nvcuda.dll", handle=kernel.LoadLibraryW("nvcuda.dll") or None)
    else:
        driver = ctypes.CDLL("libcuda.so.1")
    return hasattr(driver, "cuLaunchKernel")


def numbers(shape: Any, *_: object, **__: object) -> Any:
    """The same on every device; also serves as a Keras initializer."""
    sizes = [int(size) for size in shape]
    values = numpy.random.RandomState(sum(sizes)).uniform(-0.5, 0.5, sizes)
    return tf.constant(values.astype("float32"))


def matmul() -> Any:
    return tf.matmul(numbers([256, 512]), numbers([512, 128]))


def convolution() -> Any:
    return tf.nn.conv2d(numbers([4, 32, 32, 8]), numbers([3, 3, 8, 16]), [1, 1, 1, 1], "SAME")


def lstm() -> Any:
    layer = tf.keras.layers.LSTM(16, kernel_initializer=numbers, recurrent_initializer=numbers)
    return layer(numbers([4, 10, 8]))


def xla() -> Any:
    def function(values: Any) -> Any:
        return tf.pow(tf.exp(values), tf.sin(values))  # these come from libdevice

    values = numbers([64, 64])
    version = tuple(int(part) for part in tf.__version__.split(".")[:2])
    if version < (2, 1):
        return tf.function(lambda: tf.xla.experimental.compile(function, [values])[0])()
    option = "jit_compile" if version >= (2, 5) else "experimental_compile"
    return tf.function(function, **{option: True})(values)


OPERATIONS = {"matmul": matmul, "convolution": convolution, "LSTM": lstm, "XLA": xla}


def evaluate(operation: Callable[[], Any], device: str) -> Any:
    """Fails if TensorFlow quietly took another device."""
    if not tf.__version__.startswith("1."):
        with tf.device("/device:" + device):
            result = operation()
        if not result.device.endswith(device):
            raise RuntimeError("TensorFlow used {}, not {}".format(result.device, device))
        return result.numpy()
    with tf.Graph().as_default(), tf.device("/device:" + device):
        result = operation()
        with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
            if not any(found.name.endswith(":" + device) for found in session.list_devices()):
                raise RuntimeError("TensorFlow has no device " + device)
            session.run(tf.global_variables_initializer())
            return session.run(result)


def difference(operation: Callable[[], Any], device: str) -> float:
    """The largest error, as a share of the largest value."""
    expected, actual = evaluate(operation, "CPU:0"), evaluate(operation, device)
    return float(abs(actual - expected).max() / abs(expected).max())


def main() -> None:
    request = json.load(sys.stdin)
    device, names = request["device"], request["operations"]
    is_imported = step("import", import_tensorflow)
    report_msvc_runtime()
    if not (is_imported and step("gpus", count_gpus) and names):
        return
    if device.startswith("GPU") and (count_gpus() == 0 or not driver_runs_kernels()):
        return
    for name in names:
        step(name, lambda: difference(OPERATIONS[name], device))  # noqa: B023


if __name__ == "__main__":
    main()
    sys.stderr.flush()
    os._exit(0)  # some releases take long to shut down, or crash doing it
