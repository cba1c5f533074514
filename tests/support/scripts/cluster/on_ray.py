"""Run by a Python that has Ray and no TensorFlow. The argument is the environment's Python."""

import json
import sys

import ray


@ray.remote
def look():
    try:
        import tensorflow as tf
    except ImportError:
        return None
    gpus = [device.name for device in tf.config.list_physical_devices("GPU")]
    return {"prefix": sys.prefix, "gpus": gpus, "hook": "_provision_hook" in sys.modules}


ray.init(address="auto")
ours = look.options(num_gpus=1, runtime_env={"py_executable": sys.argv[1]})
print(json.dumps({"plain": ray.get(look.remote()), "ours": ray.get(ours.remote())}))
