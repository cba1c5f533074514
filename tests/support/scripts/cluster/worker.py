"""One of the workers that TF_CONFIG names. Each sees its own half of the data."""

import ctypes
import json
import os

import tensorflow as tf

index = json.loads(os.environ["TF_CONFIG"])["task"]["index"]
strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    weight = tf.Variable(0.0, aggregation=tf.VariableAggregation.SUM)
slope = (2.0, 4.0)[index]  # only together do they arrive at 3


def step():
    with tf.GradientTape() as tape:
        loss = (weight - slope) ** 2
    weight.assign_sub(0.1 * tape.gradient(loss, weight))


train = tf.function(lambda: strategy.run(step))
for _ in range(40):
    train()

version = ctypes.c_int()
ctypes.CDLL("libnccl.so.2").ncclGetVersion(ctypes.byref(version))
with open("/proc/self/maps") as maps:
    (nccl,) = {line.split(None, 5)[-1].strip() for line in maps if "libnccl" in line}
seen = {"replicas": strategy.num_replicas_in_sync, "weight": float(weight.numpy())}
print(json.dumps({**seen, "nccl": nccl, "nccl_version": version.value}), flush=True)
